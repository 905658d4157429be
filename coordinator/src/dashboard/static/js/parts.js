// Pieces that several pages use.

import { h } from "./dom.js";
import { number, percent, sum, words } from "./format.js";

export const STATES = ["running", "pending", "suspended", "succeeded", "failed", "cancelled"];

/** The state of a job, an attempt or a node. */
export const pill = (state, text = words(state)) => h("span.pill", { "data-state": state }, text);

export const panel = (title, aside, ...body) =>
  h("section.panel", { "aria-label": title }, h("header", h("h2", title), aside), body);

export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));

export const figure = (label, value, note, ...more) =>
  h("div.figure", h("dt", label), h("dd", h("b", value), note && h("span", note)), more);

/** Headings that end in `>` are of numbers, and those that start with `?` go on a narrow screen. */
export function table(label, headings, rows) {
  const classes = headings.map((text) =>
    [text.endsWith(">") && "numeric", text.startsWith("?") && "optional"].filter(Boolean).join(" "),
  );
  const heading = (text, at) =>
    h("th", { scope: "col", class: classes[at] }, text.replace(/^\?|>$/g, ""));
  const row = ({ key, cells }) =>
    h(
      "tr",
      { "data-key": key },
      cells.map((cell, at) => h("td", { class: classes[at] }, cell)),
    );
  const body = h("tbody", rows.map(row));
  return h("table", { "aria-label": label }, h("thead", h("tr", headings.map(heading))), body);
}

export const labels = (all) =>
  Object.entries(all).map(([key, value]) => h("span.label", `${key}=${value}`));

export function progressBar({ step, total }) {
  const title = `Step ${number(step)} of ${number(total)}`;
  const done = h("i", { "data-state": "running", style: `width: ${percent(step, total)}` });
  return h("span.meter", { role: "img", "aria-label": title, title }, done);
}

export function tasksBar(tasks) {
  const present = STATES.filter((state) => tasks[state] > 0);
  const title = present.map((state) => `${number(tasks[state])} ${state}`).join(", ");
  const width = (state) => `width: ${percent(tasks[state], sum(Object.values(tasks)))}`;
  const parts = present.map((state) => h("i", { "data-state": state, style: width(state) }));
  return h("span.meter.states", { role: "img", "aria-label": title, title }, parts);
}

/** Shows a modal dialog, which removes itself when it closes and gives the focus back. */
export function openDialog(label, ...contents) {
  const dialog = h("dialog", { "aria-label": label }, contents);
  dialog.onclose = () => dialog.remove();
  dialog.onclick = (event) => {
    if (event.target === dialog) dialog.close();
  };
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
