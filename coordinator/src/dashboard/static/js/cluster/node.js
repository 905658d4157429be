// One node: its tile on the map, and the dialog that lists its cards.

import { h } from "../dom.js";
import { between, count, number, percent, ranges, runs, sum, words } from "../format.js";
import { empty, pill, table } from "../parts.js";
import { jobLink } from "../route.js";
import { look, tenantTag } from "../tenants.js";

const SLOTS = 8;

export const amountOf = (claim) => claim.part ?? claim.gpus.length;
const hardware = (node) => (node.gpus ? `${node.gpus} × ${node.models.join(", ")}` : "No GPUs");
const ownerOf = ({ name, job, tenant }) =>
  tenant ? `${name} (job ${job} of ${tenant})` : "Another tenant's job";

function sizeOf({ mig, part, gpus }) {
  if (mig) return `MIG slice ${mig.profile}`;
  return part ? `${number(part)} of a GPU` : count(gpus.length, "GPU");
}

export function standing({ state, deadline }, time) {
  const left = deadline && deadline > time && ` · ${between(time, deadline)}`;
  return `${words(state)}${left || ""}`;
}

/** What the tile says to those who cannot see it. */
export function summary(node, time) {
  const tenants = new Set(node.claims.map(({ tenant }) => tenant ?? "other tenants"));
  const held = `${number(sum(node.claims.map(amountOf)))} of ${count(node.gpus, "GPU")} allocated`;
  const facts = [node.name, standing(node, time), node.simulated && "simulated", held];
  return facts.filter(Boolean).join(", ") + (tenants.size ? ` to ${[...tenants].join(", ")}` : "");
}

export function tileContents(node, time, isCompact) {
  if (isCompact) return cards(node, true);
  const state = node.state !== "ready" && pill(node.state, standing(node, time));
  const kind = [hardware(node), node.spot && "spot", node.simulated && "simulated"]
    .filter(Boolean)
    .join(" · ");
  return [
    h("span.titled", h("b.name", node.name), state || h("span.dim", kind)),
    h("span.cards", cards(node, false)),
  ];
}

/** A job's neighbouring cards are one block, except when compact. Parts fill a card from below. */
function cards(node, isCompact) {
  const blocks = new Map();
  const block = (claim, kind, style, ...text) =>
    h(
      `i.claim.${kind}`,
      {
        class: look(claim.tenant),
        style,
        "data-tenant": claim.tenant ?? "",
        title: !isCompact && `${ownerOf(claim)}: ${sizeOf(claim)}`,
      },
      text,
    );
  for (const claim of node.claims.filter(({ part }) => !part)) {
    for (const [first, length] of isCompact
      ? claim.gpus.map((gpu) => [gpu, 1])
      : rowsOf(claim.gpus)) {
      const name = !isCompact && claim.tenant && h("span", length > 1 ? claim.name : claim.job);
      blocks.set(first, [length, block(claim, "whole", length > 1 && `--cards: ${length}`, name)]);
    }
  }
  const shared = (gpu) => {
    const [isCut, reason] = [node.mig?.includes(gpu), node.quarantined?.[gpu]];
    let filled = 0;
    const parts = node.claims
      .filter((claim) => claim.part && claim.gpus[0] === gpu)
      .map((claim) => {
        const [from, size] = claim.mig
          ? [claim.mig.start / SLOTS, claim.mig.size / SLOTS]
          : [filled, claim.part];
        filled += size;
        return block(
          claim,
          claim.mig ? "slice" : "fraction",
          `--from: ${percent(from, 1)}; --size: ${percent(size, 1)}`,
        );
      });
    return h(
      "i.card",
      { class: reason ? "quarantined" : isCut && "mig", title: reason && `Quarantined: ${reason}` },
      parts,
    );
  };
  const drawn = [];
  for (let gpu = 0; gpu < node.gpus; ) {
    const [length, element] = blocks.get(gpu) ?? [1, shared(gpu)];
    drawn.push(element);
    gpu += length;
  }
  return drawn;
}

/** Runs of cards that do not cross from one row of eight to the next. */
const rowsOf = (gpus) => [...Map.groupBy(gpus, (gpu) => gpu >> 3).values()].flatMap(runs);

export function details(node, time) {
  const claimRow = (claim) => ({
    cells: [
      ranges(claim.gpus) || "–",
      claim.tenant
        ? [
            h("a.name", { href: jobLink(claim.tenant, claim.job) }, claim.name),
            h("span.dim", ` ${claim.job}`),
          ]
        : h("span.dim", ownerOf(claim)),
      claim.tenant && tenantTag(claim.tenant),
      sizeOf(claim),
    ],
  });
  const claims = node.claims.toSorted((a, b) => (a.gpus[0] ?? Infinity) - (b.gpus[0] ?? Infinity));
  const facts = [
    hardware(node),
    `region ${node.region}`,
    node.spot && "spot",
    node.simulated && "simulated hardware",
  ];
  return [
    h("div.titled", h("h2", node.name), pill(node.state, standing(node, time))),
    h("p.dim", facts.filter(Boolean).join(" · ")),
    h("span.cards", cards(node, false)),
    Object.entries(node.quarantined ?? {}).map(([gpu, reason]) =>
      h("p.problem", `GPU ${gpu} is quarantined: ${reason}`),
    ),
    claims.length
      ? table("Jobs on this node", ["GPU", "Job", "Tenant", "Has"], claims.map(claimRow))
      : empty("Nothing runs here"),
  ];
}
