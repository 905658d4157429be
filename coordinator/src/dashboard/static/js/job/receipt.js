// Where a job's GPU-time went.

import { h } from "../dom.js";
import { gpuTime, percent, sum } from "../format.js";
import { empty, panel } from "../parts.js";

const PARTS = {
  useful: "Useful work",
  redone: "Lost and redone",
  saving: "Saving",
  restarting: "Starting",
};

export function receiptPanel({ receipt }) {
  const parts = Object.entries(PARTS).map(([kind, name]) => ({
    kind,
    name,
    seconds: receipt[`${kind}_gpu_s`],
  }));
  const held = sum(parts.map(({ seconds }) => seconds));
  if (!held) return panel("Receipt", null, empty("It has held no GPU"));
  const line = (mark, name, seconds, share) =>
    h("div", h("dt", mark, name), h("dd", gpuTime(seconds)), h("dd.dim", share));
  return panel(
    "Receipt",
    h("span.dim", `${gpuTime(held)} held`),
    h(
      "div.receipt",
      h(
        "span.meter",
        parts.map(({ kind, seconds }) =>
          h(`i.${kind}`, { style: `width: ${percent(seconds, held)}` }),
        ),
      ),
      h(
        "dl",
        parts.map(({ kind, name, seconds }) =>
          line(h(`i.${kind}`), name, seconds, `${((100 * seconds) / held).toFixed(1)}%`),
        ),
        line(h("i.queued"), "Waited for", receipt.queued_gpu_s, "not held"),
      ),
    ),
  );
}
