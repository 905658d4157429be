// A job's checkpoints. Its status lists only those that are kept, so the rest come from its events.

import * as api from "../api.js";
import { h } from "../dom.js";
import { bytes, clock, millis, number } from "../format.js";
import { empty, panel, table } from "../parts.js";
import { oneAtATime } from "../polling.js";

const MAX_LISTED = 6;

export function checkpointHistory({ id, tenant }, onNews) {
  const committed = new Map();
  let [after, readThrough, version, isClosed] = [null, null, null, false];

  const catchUp = oneAtATime(async () => {
    const [known, aim] = [committed.size, version];
    try {
      for (let page = null; !page?.caught_up && !isClosed; after = page.next) {
        page = await api.events(id, { tenant, after });
        for (const { type, time, data } of page.events) {
          if (type !== "godwit.v1.checkpoint.committed") continue;
          committed.set(data.checkpoint, {
            ...data,
            id: data.checkpoint,
            size: bytes(data.bytes),
            time,
          });
        }
      }
      readThrough = aim;
    } catch {
      // Those that are kept are still shown, and the next look tries again.
    }
    if (committed.size > known && !isClosed) onNews();
  });

  return {
    close: () => (isClosed = true),
    /** Those that were committed by `time`, oldest first. */
    until(job, time) {
      version = job.version;
      if (job.spec.checkpoint && version > readThrough) catchUp();
      const all = new Map([...committed].filter(([, saved]) => millis(saved.time) <= time));
      for (const kept of job.checkpoints) {
        const id = `${kept.id.attempt}.${kept.id.save}`;
        all.set(id, { ...kept, ...all.get(id), id, isKept: true });
      }
      return [...all.values()].sort((a, b) => millis(a.taken_at) - millis(b.taken_at));
    },
  };
}

export function checkpointsPanel({ spec }, checkpoints) {
  if (!checkpoints.length) {
    const advice = spec.checkpoint
      ? "Each appears once it is safely stored."
      : ["Without a ", h("code", "checkpoint"), " section, it starts over if it is interrupted."];
    return panel(
      "Checkpoints",
      null,
      empty(spec.checkpoint ? "None yet" : "This job does not save", advice),
    );
  }
  const row = ({ id, entry, size, taken_at, isKept }) => ({
    key: id,
    cells: [
      h("span.dim", id),
      h("div.titled", h("span.name", entry), isKept && h("span.badge", "kept")),
      size,
      clock(taken_at),
    ],
  });
  const note =
    checkpoints.length > MAX_LISTED &&
    h("span.dim", `The newest ${MAX_LISTED} of ${number(checkpoints.length)}`);
  return panel(
    "Checkpoints",
    note,
    table(
      "Checkpoints",
      ["Id", "Entry", "Size>", "Taken>"],
      checkpoints.slice(-MAX_LISTED).reverse().map(row),
    ),
  );
}
