// Who waits, and for what.

import { h } from "../dom.js";
import { between, count, number, sum, words } from "../format.js";
import { empty, panel } from "../parts.js";
import { jobLink, link } from "../route.js";
import { swatch } from "../tenants.js";

export function queuePanel({ queue, jobs, time }) {
  const waiting = jobs.pending + jobs.suspended;
  if (!waiting)
    return panel(
      "Queue",
      null,
      empty("Nothing is waiting", "A job that cannot start appears here, with the reason."),
    );
  const entry = (group) =>
    h(
      "li",
      { "data-key": group.job },
      h(
        "div.titled",
        swatch(group.tenant),
        h(
          "a.name",
          { href: jobLink(group.tenant, group.job), title: `Job ${group.job} of ${group.tenant}` },
          group.name,
        ),
        group.count > 1 && h("span.dim", `+${number(group.count - 1)} alike`),
        h("span.badge", words(group.waiting)),
        h("span.dim.waited", between(group.since, time)),
      ),
      h("p", group.reason),
    );
  const unlisted = waiting - sum(queue.map((group) => group.count));
  return panel(
    "Queue",
    h(
      "a",
      { href: link(["jobs"], { state: jobs.pending ? "pending" : "suspended" }) },
      count(waiting, "job"),
    ),
    h("ol.queue", queue.map(entry), unlisted > 0 && h("li.dim", `and ${number(unlisted)} more`)),
  );
}
