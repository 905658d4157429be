// A job's output, followed as it comes. In a replay it ends at the moment that is shown.

import * as api from "../api.js";
import { h, patch } from "../dom.js";
import { clock, millis, number } from "../format.js";
import { panel } from "../parts.js";
import { pause, untilVisible } from "../polling.js";
import { Lines, MAX_LINES, textOf } from "./lines.js";

/** Between requests once it has caught up, so that a chatty job costs a few redraws a second. */
const GAP_MS = 250;
const RETRY_MS = 2000;

export function logsPanel({ id, tenant }) {
  // `reading` is replaced when the choice of attempt or rank changes, which ends its loop.
  let [reading, until, isGang, hasStarted] = [null, null, false, false];
  const attempts = h("select", { "aria-label": "Attempt", onchange: follow });
  const ranks = h("select", { "aria-label": "Rank", onchange: follow });
  const [state, view] = [
    h("span.dim"),
    h("div.output", { role: "log", "aria-live": "off", "aria-label": "Output", tabindex: 0 }),
  ];

  async function follow() {
    const mine = { lines: new Lines(), state: "Reading…" };
    reading = mine;
    const query = { tenant, attempt: attempts.value, rank: ranks.value, wait: null, after: null };
    while (reading === mine) {
      let gap = GAP_MS;
      try {
        const page = await api.logs(id, query);
        for (const piece of page.output) mine.lines.add(piece);
        // Only a page with no output says that it has caught up, so it waits only after such a one.
        Object.assign(query, { after: page.next, wait: page.caught_up ? "2s" : null });
        mine.hasCaughtUp ||= page.caught_up;
        mine.state = page.ended ? "Complete" : mine.hasCaughtUp ? "Following" : "Reading…";
        mine.hasEnded = page.ended;
        if (!page.caught_up) gap = 0;
      } catch (error) {
        [mine.state, gap] = [error.message, RETRY_MS];
      }
      if (reading === mine) paint();
      if (mine.hasEnded) return;
      await pause(gap);
      await untilVisible();
    }
  }

  function paint() {
    const { lines } = reading;
    const isAtEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 24;
    const shown = lines.all.filter(({ time }) => !until || millis(time) <= until);
    const row = (line, position) => [
      line.attempt !== (shown[position - 1]?.attempt ?? 1) &&
        h("div.divider", { "data-key": `before-${line.number}` }, `Attempt ${line.attempt}`),
      h(
        `div.${line.stream}`,
        { "data-key": `line-${line.number}` },
        h("time", clock(line.time)),
        isGang && h("small", line.rank),
        h("span", textOf(line)),
      ),
    ];
    const silence = !hasStarted
      ? "Its output appears here once it starts."
      : reading.hasEnded && !until
        ? "It printed nothing."
        : "Nothing so far.";
    patch(
      view,
      lines.dropped > 0 &&
        h(
          "p",
          { "data-key": "dropped" },
          `Only the last ${number(MAX_LINES)} lines are here; godwit logs ${id} prints all.`,
        ),
      shown.length ? shown.map(row) : !lines.dropped && h("p", { "data-key": "none" }, silence),
    );
    patch(state, until ? `Up to ${clock(until)}` : reading.state);
    if (isAtEnd) view.scrollTop = view.scrollHeight;
  }

  const element = panel("Output", [state, attempts, ranks], view);
  element.classList.add("logs");
  return {
    element,
    close: () => (reading = null),
    draw(job, moment) {
      const members = Math.max(0, ...job.attempts.map(({ members }) => members.length));
      const options = (all, noun, values) => [
        h("option", { value: "" }, all),
        values.map((value) => h("option", { value }, `${noun} ${value}`)),
      ];
      patch(
        attempts,
        options(
          "All attempts",
          "Attempt",
          job.attempts.map(({ number }) => number),
        ),
      );
      patch(ranks, options("All ranks", "Rank", [...Array(members).keys()]));
      [attempts.hidden, ranks.hidden] = [job.attempts.length < 2, members < 2];
      const before = [until, isGang, hasStarted].join();
      [until, isGang, hasStarted] = [moment, members > 1, job.attempts.length > 0];
      if (!reading) follow();
      if (!view.firstChild || before !== [until, isGang, hasStarted].join()) paint();
    },
  };
}
