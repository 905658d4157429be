// The list of jobs. The server searches and pages, so its cost here does not grow with their number.

import * as api from "./api.js";
import { h, patch } from "./dom.js";
import { between, clock, count, duration, number, sentence, sum, words } from "./format.js";
import { empty, labels, pill, progressBar, STATES, table, tasksBar } from "./parts.js";
import { adjust, jobLink, link } from "./route.js";
import { tenantTag } from "./tenants.js";

const TYPING_MS = 150;

export function jobsPage(viewer) {
  let typing = null;
  const search = h("input.search", {
    type: "search",
    maxlength: 64,
    placeholder: "Search by name, id or label",
    "aria-label": "Search jobs",
    "aria-keyshortcuts": "/",
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(() => {
        typing = null;
        adjust({ q: search.value, before: null });
      }, TYPING_MS);
    },
  });
  const focusSearch = (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    search.focus();
  };
  addEventListener("keydown", focusSearch);

  const tenants = h("select", {
    "aria-label": "Tenant",
    onchange: () => adjust({ tenant: tenants.value, array: null, before: null }),
  });
  const [heading, states, results] = [
    h("h1"),
    h("div.chips", { role: "group", "aria-label": "State" }),
    h("div.panel"),
  ];
  const known = new Set(viewer.tenants);

  return {
    title: "Jobs",
    element: h(
      "div.jobs",
      h("div.heading", heading, search, viewer.seesAll && tenants),
      states,
      results,
    ),
    close() {
      clearTimeout(typing);
      removeEventListener("keydown", focusSearch);
    },
    async show({ params, at }) {
      const filters = Object.fromEntries(params);
      const { q, state, tenant, array, before } = filters;
      const found = await api.search({
        at,
        text: q,
        states: state,
        tenant,
        within: array,
        before,
        all_tenants: viewer.seesAll && !tenant,
      });
      if (typing === null && document.activeElement !== search) search.value = q ?? "";
      for (const name of [...found.jobs.map((job) => job.tenant), tenant])
        if (name) known.add(name);
      patch(
        tenants,
        h("option", { value: "" }, "All tenants"),
        [...known].sort().map((name) => h("option", { value: name }, name)),
      );
      tenants.value = tenant ?? "";
      patch(
        heading,
        array
          ? ["Tasks of ", h("a", { href: jobLink(tenant ?? viewer.tenant, array) }, `job ${array}`)]
          : "Jobs",
      );
      patch(
        states,
        [null, ...STATES].map((one) => chip(one, state ?? null, found.counts)),
      );
      patch(
        results,
        found.jobs.length ? list(found, viewer) : nothing(filters),
        pager(found, filters),
      );
      return found;
    },
  };
}

function chip(state, chosen, counts) {
  const attributes = {
    "aria-pressed": String(state === chosen),
    onclick: () => adjust({ state, before: null }),
  };
  const total = state ? counts[state] : sum(Object.values(counts));
  return h("button.chip", attributes, words(state ?? "all"), " ", h("span", number(total)));
}

function list({ jobs, time }, viewer) {
  const row = (job) => ({
    key: job.id,
    cells: [
      h("span.dim", job.id),
      [
        h(
          "div.titled",
          h("a.name", { href: jobLink(job.tenant, job.id) }, job.name),
          kindOf(job),
          labels(job.labels),
        ),
        job.reason && h("div.reason", { title: job.reason }, sentence(job.reason)),
      ],
      ...(viewer.seesAll ? [tenantTag(job.tenant)] : []),
      pill(job.state),
      progressOf(job),
      job.has !== null && job.wants.includes("..")
        ? [job.has, h("span.dim", ` of ${job.wants}`)]
        : job.wants,
      job.running_s > 0 ? duration(job.running_s) : h("span.dim", "–"),
      h("span.dim", { title: clock(job.submitted_at) }, `${between(job.submitted_at, time)} ago`),
    ],
  });
  const owner = viewer.seesAll ? ["?Tenant"] : [];
  return table(
    "Jobs",
    ["Id>", "Job", ...owner, "State", "?Progress", "?GPUs>", "?Ran for>", "?Submitted>"],
    jobs.map(row),
  );
}

function progressOf({ tasks, progress }) {
  const beside = (bar, text) => h("div.progress", bar, h("span.dim", text));
  if (tasks) {
    const done = tasks.succeeded + tasks.failed + tasks.cancelled;
    return beside(tasksBar(tasks), `${number(done)} done`);
  }
  const { step, total } = progress ?? {};
  return total > 0 && beside(progressBar(progress), `${Math.floor((100 * step) / total)}%`);
}

function kindOf({ task, tasks }) {
  if (tasks) return h("span.dim", count(sum(Object.values(tasks)), "task"));
  return task && h("span.dim", `task ${task.index}`);
}

function nothing({ q, state, tenant, before, at }) {
  if (q || state || tenant || before) {
    return empty(
      "No job matches",
      h("a", { href: link(["jobs"]) }, "Clear the search and the filters"),
    );
  }
  if (at) return empty("No jobs yet at this moment", "Move the slider forward to see them arrive.");
  return empty(
    "No jobs yet",
    "Start one with ",
    h("code", "godwit run -- nvidia-smi"),
    " and it appears here.",
  );
}

function pager({ next }, filters) {
  const to = (text, before) =>
    h("a.button", { href: link(["jobs"], { ...filters, before }) }, text);
  return (
    (next || filters.before) &&
    h(
      "nav.pager",
      { "aria-label": "More jobs" },
      filters.before && to("Newest", null),
      next && to("Older", next),
    )
  );
}
