// The first page: the cluster's figures, its map, and beside that the tenants, queue and coordinators.

import * as api from "../api.js";
import { h, patch } from "../dom.js";
import { count, number, percent, roughly, sum } from "../format.js";
import { figure, panel, pill } from "../parts.js";
import { look } from "../tenants.js";
import { clusterMap } from "./map.js";
import { amountOf } from "./node.js";
import { queuePanel } from "./queue.js";
import { sharesPanel } from "./shares.js";

export function clusterPage(viewer) {
  const [figures, side, map] = [h("dl.panel.figures"), h("div.side"), clusterMap()];
  return {
    title: "Cluster",
    element: h("div.cluster", h("h1.unseen", "Cluster"), figures, map.element, side),
    async show({ at, cluster }) {
      const overview = await api.overview({ at, all_tenants: viewer.seesAll });
      for (const node of overview.nodes) {
        node.claims = (node.claims ?? []).map((claim) => ({
          ...claim,
          ...overview.owners[claim.owner],
        }));
      }
      const held = heldByTenant(overview.nodes);
      map.draw(overview, held);
      patch(figures, headline(overview, held, viewer));
      patch(side, sharesPanel(overview), queuePanel(overview), coordinatorsPanel(cluster, at));
      return overview;
    },
  };
}

/** Pairs of tenant and GPUs, by name. The tenants that the reader may not see come last, as one. */
function heldByTenant(nodes) {
  const held = new Map();
  for (const { claims } of nodes.filter(({ state }) => state !== "lost" && state !== "reclaimed")) {
    for (const claim of claims)
      held.set(claim.tenant, (held.get(claim.tenant) ?? 0) + amountOf(claim));
  }
  return [...held].sort(([a], [b]) => (!a ? 1 : !b ? -1 : a.localeCompare(b)));
}

function headline({ totals, jobs, nodes }, held, viewer) {
  const part = ([tenant, gpus]) =>
    h("i", { class: look(tenant), style: `width: ${percent(gpus, totals.gpus)}` });
  const [regions, unready] = [
    new Set(nodes.map((node) => node.region)).size,
    totals.nodes - totals.nodes_ready,
  ];
  const whose = viewer.seesAll ? "Jobs" : "Your jobs";
  return [
    figure(
      "GPUs allocated",
      roughly(sum(held.map(([, gpus]) => gpus))),
      `of ${number(totals.gpus)}`,
      h("dd.bar.meter", held.map(part)),
    ),
    figure(`${whose} running`, number(jobs.running)),
    figure(
      `${whose} waiting`,
      number(jobs.pending),
      jobs.suspended > 0 && `and ${number(jobs.suspended)} suspended`,
    ),
    figure(
      "Nodes ready",
      number(totals.nodes_ready),
      unready ? `of ${number(totals.nodes)}` : regions > 0 && `in ${count(regions, "region")}`,
    ),
  ];
}

function coordinatorsPanel({ coordinators, term }, at) {
  const standing = ({ leader, voter, reachable, lag }) => {
    if (leader) return pill("running", "Leader");
    if (!reachable) return pill("lost", "Unreachable");
    if (!voter) return pill("draining", "Catching up");
    return lag > 0 ? pill("draining", `${number(lag)} behind`) : pill("ready", "In step");
  };
  const hasRegions = coordinators.some(({ region }) => region !== "default");
  const member = (one) =>
    h(
      "li",
      { "data-key": one.name },
      h("span", one.name),
      hasRegions && h("span.dim", one.region),
      standing(one),
    );
  // Elections are not events, so history does not hold them.
  const note = h("span.dim", at ? "As they are now" : `Raft term ${term}`);
  return panel("Coordinators", note, h("ul.members", coordinators.map(member)));
}
