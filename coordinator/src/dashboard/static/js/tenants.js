// Each tenant's look: one of eight colours, and one of eight shapes for those who cannot tell them apart.

import { h } from "./dom.js";

const COLOURS = 8;
const slots = new Map();

/** The name picks the look, so colleagues mostly see the same; one that is taken yields the next. */
function slotOf(tenant) {
  if (!slots.has(tenant)) {
    const hash = [...tenant].reduce(
      (hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 65521,
      0,
    );
    const round = slots.size - (slots.size % COLOURS);
    const taken = new Set(slots.values());
    let step = 0;
    while (taken.has(round + ((hash + step) % COLOURS))) step += 1;
    slots.set(tenant, round + ((hash + step) % COLOURS));
  }
  return slots.get(tenant);
}

/** In order of name, so that who yields does not depend on which page was opened first. */
export function dealLooks(tenants) {
  for (const tenant of tenants.toSorted()) slotOf(tenant);
}

/** Classes of `tenants.css`. With no name, the look of a tenant that the reader may not see. */
export function look(tenant) {
  if (!tenant) return "foreign";
  const slot = slotOf(tenant);
  return `colour-${slot % COLOURS} shape-${(slot + Math.floor(slot / COLOURS)) % COLOURS}`;
}

export const swatch = (tenant) => h("span.swatch", { class: look(tenant) });
export const tenantTag = (tenant) => h("span.tenant-tag", swatch(tenant), tenant);
