// A job's life as a chart: time across, GPUs up, with its checkpoints below and interruptions above.
// The tables of attempts and checkpoints say the same in words.

import { h } from "../dom.js";
import { between, clock, count, duration, millis, number, percent, words } from "../format.js";
import { look } from "../tenants.js";

const TICK_SECONDS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400,
];
const MAX_TICKS = 6;
/** Marks closer than this part of the width would only cover each other. */
const CROWDED = { checkpoint: 0.004, label: 0.12 };

/** Returns the chart's key, and the chart. */
export function timeline(job, checkpoints, time) {
  const [start, end] = [millis(job.submitted_at), millis(job.finished_at ?? time)];
  const length = Math.max(end - start, 1);
  const left = (at) => `left: ${percent(Math.max(at - start, 0), length)}`;
  const span = (from, to) => `${left(from)}; width: ${percent(to - from, length)}`;
  const most = Math.max(0, ...job.attempts.flatMap(({ sizes }) => sizes.map(({ gpus }) => gpus)));
  const heldUntil = (attempt) => millis(attempt.held_until ?? end);
  const lostFrom = ({ state, number, started_at, discarded_from }) =>
    state === "failed"
      ? (checkpoints.findLast(({ id }) => id.startsWith(`${number}.`))?.taken_at ?? started_at)
      : discarded_from;

  const spells = job.attempts.flatMap((attempt) =>
    attempt.sizes.map(({ since, gpus }, position) => {
      const [from, to] = [
        millis(since),
        millis(attempt.sizes[position + 1]?.since ?? heldUntil(attempt)),
      ];
      const inside = (kind, a, b) => {
        const [first, last] = [Math.max(a, from), Math.min(b, to)];
        return (
          last > first &&
          h(`i.${kind}`, {
            style: `left: ${percent(first - from, to - from)}; width: ${percent(last - first, to - from)}`,
          })
        );
      };
      const size = attempt.mig?.profile ?? count(gpus, "GPU");
      return h(
        "div.spell",
        {
          class: look(job.tenant),
          style: `${span(from, to)}; height: ${most ? percent(gpus, most) : "40%"}`,
          title: `Attempt ${attempt.number}: ${size} for ${between(from, to)}`,
        },
        inside("starting", millis(attempt.placed_at), millis(attempt.started_at ?? to)),
        lostFrom(attempt) && inside("lost", millis(lostFrom(attempt)), to),
        h("span", h("b", `#${attempt.number}`), ` · ${size}`),
      );
    }),
  );

  const waitsFrom = [start, ...job.attempts.map(heldUntil)];
  const waits = waitsFrom.map((from, position) => {
    const to = millis(job.attempts[position]?.placed_at ?? end);
    return (
      to > from && h("i.waiting", { style: span(from, to), title: `Waited ${between(from, to)}` })
    );
  });

  const stops = job.attempts.filter(({ state }) =>
    ["interrupted", "failed", "timed_out", "silent"].includes(state),
  );
  const labelled = new Set(spacedOut(stops, heldUntil, CROWDED.label * length));
  const flags = stops.map((attempt) =>
    h(
      "i.stop",
      {
        class: heldUntil(attempt) - start > 0.85 * length && "late",
        "data-state": attempt.state,
        style: left(heldUntil(attempt)),
        title: attempt.reason,
      },
      labelled.has(attempt) && h("span", words(attempt.cause ?? attempt.state)),
    ),
  );

  const saves = spacedOut(
    checkpoints,
    ({ taken_at }) => millis(taken_at),
    CROWDED.checkpoint * length,
  ).map(({ entry, taken_at }) =>
    h("i.checkpoint", { style: left(millis(taken_at)), title: `${entry} at ${clock(taken_at)}` }),
  );

  const ticks = tickSeconds(length / 1000).map((seconds) =>
    h(
      "span",
      { style: left(start + 1000 * seconds) },
      seconds ? `+${duration(seconds)}` : clock(start),
    ),
  );

  const label = `${count(job.attempts.length, "attempt")} on up to ${number(most)} GPUs, with ${count(checkpoints.length, "checkpoint")}`;
  const names = {
    waiting: "waiting",
    starting: "starting",
    working: "running",
    lost: "not kept",
    checkpoint: "checkpoint",
  };
  return [
    h(
      "span.key.marks",
      { class: look(job.tenant) },
      Object.entries(names).map(([kind, name]) => h("span", h(`i.${kind}`), name)),
    ),
    h(
      "div.timeline",
      { role: "img", "aria-label": label },
      h("div.plot", { class: !spells.length && "flat" }, waits, spells, flags),
      h("div.saves", saves),
      h("div.axis", ticks),
    ),
  ];
}

function spacedOut(items, timeOf, gap) {
  let last = -Infinity;
  return items.filter((item) => {
    const hasRoom = timeOf(item) - last >= gap;
    if (hasRoom) last = timeOf(item);
    return hasRoom;
  });
}

function tickSeconds(length) {
  const step =
    TICK_SECONDS.find((step) => length / step <= MAX_TICKS) ??
    86400 * Math.ceil(length / 86400 / MAX_TICKS);
  // A label at the very end would run off the chart.
  return Array.from(
    { length: Math.floor((0.93 * length) / step) + 1 },
    (_, position) => position * step,
  );
}
