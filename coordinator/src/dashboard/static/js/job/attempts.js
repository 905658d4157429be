// A job's attempts, newest first.

import { h } from "../dom.js";
import { between, clock, number, ranges } from "../format.js";
import { pill, table } from "../parts.js";
import { link } from "../route.js";

const MAX_NODES_NAMED = 3;

export function attemptsTable({ attempts }, time) {
  const row = (attempt) => ({
    key: attempt.number,
    cells: [
      h("b", `#${attempt.number}`),
      [pill(attempt.state), attempt.reason && h("span.why", attempt.reason)],
      attempt.mig?.profile ?? attempt.sizes.map(({ gpus }) => number(gpus)).join(" → "),
      whereabouts(attempt.members),
      attempt.resumed_from
        ? `${attempt.resumed_from.attempt}.${attempt.resumed_from.save}`
        : h("span.dim", "–"),
      h(
        "a",
        { href: link([], { at: attempt.placed_at }), title: "See the cluster at that moment" },
        clock(attempt.placed_at),
      ),
      between(attempt.placed_at, attempt.held_until ?? time),
    ],
  });
  const headings = [
    "Attempt",
    "Outcome",
    "GPUs>",
    "?Where",
    "?From checkpoint>",
    "?Placed>",
    "?Held for>",
  ];
  return (
    attempts.length > 0 &&
    h("div.attempts", table("Attempts", headings, attempts.toReversed().map(row)))
  );
}

function whereabouts(members) {
  const seat = ({ node, gpus }) =>
    h("span.seat", node, gpus.length > 0 && h("span.dim", ` GPU ${ranges(gpus)}`));
  const more = members.length - MAX_NODES_NAMED;
  return [
    members.slice(0, MAX_NODES_NAMED).map(seat),
    more > 0 && h("span.dim", `and ${number(more)} more`),
  ];
}
