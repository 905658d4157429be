// The map of regions and nodes. A tile is rebuilt only when its node has changed.

import { h, patch } from "../dom.js";
import { count, roughly, sum } from "../format.js";
import { empty, openDialog } from "../parts.js";
import { swatch } from "../tenants.js";
import { steerWithArrows } from "./arrows.js";
import { amountOf, details, standing, summary, tileContents } from "./node.js";

/** More nodes than this are drawn small. */
const MAX_DETAILED = 48;
/** More than this are drawn smaller still, so that a thousand fit on a screen. */
const MAX_COMPACT = 300;
const MAX_LEGEND = 24;

export function clusterMap() {
  // `picked` is a tenant to stand out, and `opened` the node whose dialog was last opened.
  let [overview, held, picked, opened] = [null, [], null, null];
  const [tiles, regions] = [new Map(), new Map()];
  const filter = h("input.search", {
    type: "search",
    placeholder: "Find a node or job",
    "aria-label": "Find a node or job",
    oninput: redraw,
  });
  const [badge, legend, body, nothing] = [h("span"), h("div.legend"), h("div.regions"), h("div")];
  const keepTabStop = steerWithArrows(body, ".node");

  function redraw() {
    const text = filter.value.trim().toLowerCase();
    const nodes = overview.nodes.filter((node) => !text || mentions(node, text));
    const isCompact = nodes.length > MAX_DETAILED;
    body.classList.toggle("compact", isCompact);
    body.classList.toggle("dense", nodes.length > MAX_COMPACT);
    const groups = [...Map.groupBy(nodes, (node) => node.region)].sort(([a], [b]) =>
      a.localeCompare(b),
    );
    arrange(
      body,
      groups.map(([name, members]) => region(name, members, isCompact)),
    );
    const names = new Set(overview.nodes.map((node) => node.name));
    for (const name of tiles.keys()) if (!names.has(name)) tiles.delete(name);
    keepTabStop();

    const simulated = overview.nodes.filter((node) => node.simulated).length;
    const caveat =
      simulated === overview.nodes.length
        ? "Simulated hardware"
        : count(simulated, "simulated node");
    patch(
      badge,
      simulated > 0 &&
        h(
          "span.badge.simulated",
          { title: "These GPUs are made up. The jobs are real processes." },
          caveat,
        ),
    );
    patch(legend, nodes.length > 0 && legendItems());
    patch(
      nothing,
      nodes.length === 0 &&
        (text
          ? empty(
              "No node matches",
              "Try a node's name, region, state or GPU model, or a job's name.",
            )
          : noNodes()),
    );
    if (opened?.contents.isConnected) drawDialog();
  }

  function region(name, nodes, isCompact) {
    if (!regions.has(name)) regions.set(name, h("section.region", h("h3"), h("div.nodes")));
    const [heading, grid] = regions.get(name).children;
    const [gpus, allocated] = [
      sum(nodes.map((node) => node.gpus)),
      sum(nodes.flatMap((node) => node.claims.map(amountOf))),
    ];
    patch(
      heading,
      name,
      h("span", `${count(nodes.length, "node")} · ${roughly(allocated)} of ${count(gpus, "GPU")}`),
    );
    arrange(
      grid,
      nodes.map((node) => tile(node, isCompact)),
    );
    return regions.get(name);
  }

  function tile(node, isCompact) {
    if (!tiles.has(node.name))
      tiles.set(node.name, {
        element: h("button.node", { tabindex: -1, onclick: () => open(node.name) }),
      });
    const known = tiles.get(node.name);
    // A claim's position among the owners changes with other nodes, and means nothing here.
    const claims = node.claims.map((claim) => [claim.job, claim.gpus, claim.part, claim.mig]);
    const drawnFrom = JSON.stringify([
      { ...node, claims },
      standing(node, overview.time),
      isCompact,
      picked,
    ]);
    if (known.drawnFrom !== drawnFrom) {
      const { element } = Object.assign(known, { drawnFrom });
      element.dataset.state = node.state;
      element.ariaLabel = summary(node, overview.time);
      element.title = isCompact ? element.ariaLabel : "";
      element.replaceChildren(...tileContents(node, overview.time, isCompact));
      for (const claim of picked === null ? [] : element.querySelectorAll(".claim")) {
        claim.classList.toggle("faded", claim.dataset.tenant !== picked);
      }
    }
    return known.element;
  }

  function legendItems() {
    const largest = new Set(
      held
        .toSorted((a, b) => b[1] - a[1])
        .slice(0, MAX_LEGEND)
        .map(([tenant]) => tenant),
    );
    const choice = (tenant = "") => {
      const onclick = () => {
        picked = picked === tenant ? null : tenant;
        redraw();
      };
      return h(
        "button.chip",
        { "data-key": tenant || "?", "aria-pressed": String(picked === tenant), onclick },
        swatch(tenant),
        tenant || "Other tenants",
      );
    };
    const sample = (text, kind, ...parts) => h("span", h("i.card", { class: kind }, parts), text);
    const part = (kind, style) => h(`i.claim.${kind}`, { style });
    return [
      h(
        "div.chips",
        { role: "group", "aria-label": "Pick out a tenant" },
        held
          .map(([tenant]) => tenant)
          .filter((tenant) => largest.has(tenant))
          .map(choice),
      ),
      h(
        "div.key",
        sample("free"),
        sample("fraction", null, part("fraction", "--from: 0%; --size: 50%")),
        sample("MIG", "mig", part("slice", "--from: 0%; --size: 50%")),
        overview.nodes.some((node) => node.quarantined) && sample("quarantined", "quarantined"),
      ),
    ];
  }

  function open(name) {
    const contents = h("div.node-details");
    openDialog(name, contents, h("form.actions", { method: "dialog" }, h("button", "Close")));
    opened = { name, contents };
    drawDialog();
  }

  function drawDialog() {
    const node = overview.nodes.find(({ name }) => name === opened.name);
    patch(
      opened.contents,
      node ? details(node, overview.time) : empty(`${opened.name} has left the cluster`),
    );
  }

  return {
    element: h(
      "section.panel.map",
      { "aria-label": "Map" },
      h("header", h("h2", "Map"), badge, filter),
      legend,
      body,
      nothing,
    ),
    draw(newest, heldByTenant) {
      [overview, held] = [newest, heldByTenant];
      if (!held.some(([tenant = ""]) => tenant === picked)) picked = null;
      redraw();
    },
  };
}

function mentions(node, text) {
  const jobs = node.claims.flatMap(({ name, job }) => (job ? [name, String(job)] : []));
  return [node.name, node.region, node.state, ...node.models, ...jobs].some((word) =>
    word.toLowerCase().includes(text),
  );
}

const noNodes = () =>
  empty("No nodes yet", "A machine appears here once ", h("code", "godwit agent"), " runs on it.");

/** Moves no child that is already in its place, since a move would take the focus from it. */
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}
