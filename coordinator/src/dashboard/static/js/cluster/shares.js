// What each tenant has, against its guarantee and its limit.

import { h } from "../dom.js";
import { number, percent, sum } from "../format.js";
import { empty, panel } from "../parts.js";
import { link } from "../route.js";
import { look, swatch } from "../tenants.js";

/** Beyond this many, only those that hold most are listed. */
const MAX_LISTED = 100;

/** The key of an amount that is for any model. */
const ANY = "*";

const total = (amounts) => sum(Object.values(amounts));

export function sharesPanel({ tenants, totals }) {
  if (!tenants.length)
    return panel("Tenants", null, empty("No tenant is active", "Each appears with its first job."));
  const parents = new Map(tenants.map(({ name, parent }) => [name, parent]));
  const depthOf = (name) => (parents.get(name) ? 1 + depthOf(parents.get(name)) : 0);
  const groups = new Set(parents.values());
  const largest = new Set(
    tenants.toSorted((a, b) => total(b.used) - total(a.used)).slice(0, MAX_LISTED),
  );
  const reach = ({ used, guarantee, limit }) =>
    Math.max(total(used), total(guarantee), Math.min(limit[ANY] ?? 0, totals.gpus));
  const scale = 1.04 * Math.max(1, ...[...largest].map(reach));
  // Where nobody has a guarantee, there is nobody to borrow from.
  const hasGuarantees = tenants.some(({ guarantee }) => total(guarantee) > 0);
  const rows = tenants
    .filter((one) => largest.has(one))
    .map((one) => (hasGuarantees ? one : { ...one, borrowed: 0 }))
    .map((one) => row(one, scale, depthOf(one.name), groups.has(one.name)));
  const hasLimits = tenants.some(({ limit }) => limit[ANY] <= scale);
  const marks = [hasGuarantees ? ["guarantee", "borrowed"] : [], hasLimits ? "limit" : []].flat();
  const key = h(
    "span.key",
    marks.map((name) => h("span", h(`i.${name}`), name)),
  );
  const unlisted = tenants.length - rows.length;
  return panel(
    "Tenants",
    key,
    h("ul.shares", rows, unlisted > 0 && h("li.dim", `and ${number(unlisted)} more`)),
  );
}

function row(
  { name, used, borrowed, guarantee, limit, weight, effective_weight },
  scale,
  depth,
  isGroup,
) {
  const [has, due] = [total(used), total(guarantee)];
  const at = (gpus) => `left: ${percent(gpus, scale)}`;
  const limits = Object.entries(limit).map(([model, gpus]) =>
    model === ANY ? gpus : `${gpus} ${model}`,
  );
  const terms = [
    due > 0 ? `${number(due)} guaranteed` : borrowed > 0 && "all borrowed",
    due > 0 && borrowed > 0 && `${number(borrowed)} borrowed`,
    limits.length > 0 && `limit ${limits.join(", ")}`,
    weight !== 1 && `weight ${number(weight)}`,
  ];
  const title = `After its recent use, it competes with a weight of ${effective_weight.toFixed(2)}`;
  return h(
    "li",
    { "data-key": name, style: `--depth: ${depth}`, title },
    h(
      "div.titled",
      !isGroup && swatch(name),
      h("a.name", { href: link(["jobs"], { tenant: name }) }, name),
      h("span.terms", terms.filter(Boolean).join(" · ")),
      h("b", number(has)),
    ),
    h(
      "div.share",
      { class: isGroup ? "foreign" : look(name) },
      h("i.own", { style: `width: ${percent(has - borrowed, scale)}` }),
      h("i.borrowed", { style: `width: ${percent(borrowed, scale)}` }),
      due > 0 && h("i.guarantee", { style: at(due) }),
      limit[ANY] <= scale && h("i.limit", { style: at(limit[ANY]) }),
    ),
  );
}
