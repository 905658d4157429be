// Suspend, resume and cancel.

import * as api from "../api.js";
import { h } from "../dom.js";
import { words } from "../format.js";
import { openDialog } from "../parts.js";

export function controls(job, refresh) {
  if (job.finished_at) return null;
  async function act(action) {
    try {
      await api.control(job.id, action, { tenant: job.tenant });
    } catch (error) {
      const doubt =
        !error.isRefusal && " It may have taken effect all the same, and is safe to repeat.";
      ask(`Could not ${action} ${job.name}`, [error.message, doubt], h("button", "Close"));
    }
    refresh();
  }
  function confirmCancel() {
    const what = job.tasks ? "Every unfinished task is stopped." : "It is stopped without saving.";
    const dialog = ask(
      `Cancel ${job.name}?`,
      `${what} A cancelled job cannot be resumed.`,
      h("button", { autofocus: true }, "Keep it"),
      h("button.danger", { value: "cancel" }, "Cancel the job"),
    );
    dialog.addEventListener("close", () => dialog.returnValue === "cancel" && act("cancel"));
  }
  const pause = job.state === "suspended" ? "resume" : "suspend";
  return h(
    "div.actions",
    h("button", { onclick: () => act(pause) }, words(pause)),
    h("button.wary", { onclick: confirmCancel }, "Cancel…"),
  );
}

const ask = (title, text, ...buttons) =>
  openDialog(
    title,
    h("div", h("h2", title), h("p", text)),
    h("form.actions", { method: "dialog" }, buttons),
  );
