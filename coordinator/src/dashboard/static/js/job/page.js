// One job: how it stands, what happened to it, what that cost, and what it prints.

import * as api from "../api.js";
import { h, patch } from "../dom.js";
import { clock, duration, millis, number, sentence, sum } from "../format.js";
import { figure, labels, panel, pill, progressBar, STATES, tasksBar } from "../parts.js";
import { jobLink, link } from "../route.js";
import { tenantTag } from "../tenants.js";
import { attemptsTable } from "./attempts.js";
import { checkpointHistory, checkpointsPanel } from "./checkpoints.js";
import { controls } from "./controls.js";
import { logsPanel } from "./logs.js";
import { receiptPanel } from "./receipt.js";
import { timeline } from "./timeline.js";

export function jobPage(viewer, tenant, id, refresh) {
  const [top, side] = [h("div.top"), h("div.side")];
  const element = h("div.job", top, side);
  let [logs, history] = [null, null];
  const page = {
    element,
    title: `Job ${id}`,
    close() {
      page.isClosed = true;
      logs?.close();
      history?.close();
    },
    async show({ at }) {
      const inspection = await api.inspect(id, { tenant, at });
      if (page.isClosed) return inspection;
      const { job, why, time } = inspection;
      Object.assign(page, { title: job.name, isRestless: !job.finished_at });
      if (!job.tasks && !logs) {
        [logs, history] = [logsPanel(job), checkpointHistory(job, refresh)];
        side.before(logs.element);
      }
      const checkpoints = history?.until(job, millis(time));
      logs?.draw(job, at && millis(time));
      patch(
        top,
        heading(job, viewer.mayAct && !at && controls(job, refresh)),
        callouts(job, why),
        h("dl.panel.figures", job.tasks ? arrayFigures(job) : figures(job, checkpoints)),
        job.tasks
          ? tasksPanel(job)
          : panel("Timeline", ...timeline(job, checkpoints, time), attemptsTable(job, time)),
      );
      patch(
        side,
        !job.tasks && [receiptPanel(job), checkpointsPanel(job, checkpoints)],
        specPanel(job),
      );
      return inspection;
    },
  };
  return page;
}

function heading(job, actions) {
  const { task } = job;
  return h(
    "div.heading",
    h(
      "div",
      h("div.titled", h("h1", job.name), pill(job.state)),
      h(
        "div.facts",
        h("span", `Job ${job.id}`),
        task &&
          h(
            "span",
            `task ${task.index} of `,
            h("a", { href: jobLink(job.tenant, task.array) }, `array ${task.array}`),
          ),
        tenantTag(job.tenant),
        h("span", `submitted ${clock(job.submitted_at)}`),
        job.priority !== 0 && h("span", `priority ${job.priority}`),
        labels(job.labels),
      ),
    ),
    actions,
  );
}

function callouts(job, why) {
  const callout = (key, state, ...body) =>
    h("div.callout", { "data-key": key, "data-state": state }, body);
  const failure = job.state === "failed" && job.attempts.at(-1)?.failure;
  const lines = why?.waiting ? why.lines : job.reason ? [sentence(job.reason)] : [];
  return [
    lines.length > 0 &&
      callout(
        "reason",
        job.state,
        lines.map((line) => h("p", withCode(line))),
        failure?.tail && h("pre", failure.tail.trimEnd()),
      ),
    job.warnings.map((warning, position) =>
      callout(`warning-${position}`, "draining", h("p", h("b", "Warning: "), withCode(warning))),
    ),
  ];
}

/** The scheduler's advice quotes settings between backticks. */
const withCode = (line) =>
  line.split(/`([^`]+)`/).map((piece, position) => (position % 2 ? h("code", piece) : piece));

function figures({ progress, running_s, attempts, interruptions, spec }, checkpoints) {
  const last = attempts.at(-1);
  const { step, total } = progress ?? {};
  const asked = spec.mig ?? spec.gpus;
  return [
    progress &&
      figure(
        "Step",
        number(step),
        total > 0 && `of ${number(total)}`,
        total > 0 && h("dd.bar", progressBar(progress)),
      ),
    last
      ? figure("GPUs", last.mig?.profile ?? number(last.gpu_amount), last.gpu_model)
      : figure("GPUs", asked ?? "–", asked !== undefined && "asked for"),
    figure("Ran for", duration(running_s), spec.time_limit && `of at most ${spec.time_limit}`),
    figure("Interruptions", number(interruptions)),
    figure("Checkpoints", number(checkpoints.length)),
  ];
}

const arrayFigures = ({ tasks }) => [
  figure("Tasks", number(sum(Object.values(tasks)))),
  figure("Running", number(tasks.running)),
  figure("Waiting", number(tasks.pending + tasks.suspended)),
  figure("Succeeded", number(tasks.succeeded)),
  figure(
    "Failed",
    number(tasks.failed),
    tasks.cancelled > 0 && `and ${number(tasks.cancelled)} cancelled`,
  ),
];

function tasksPanel({ id, tenant, tasks }) {
  const href = (state) => link(["jobs"], { tenant, array: id, state });
  const part = (state) =>
    h("a", { href: href(state) }, pill(state, `${number(tasks[state])} ${state}`));
  const parts = STATES.filter((state) => tasks[state] > 0).map(part);
  return panel(
    "Tasks",
    h("a", { href: href(null) }, "List them all"),
    h("div.tasks", tasksBar(tasks), h("div.chips", parts)),
  );
}

function specPanel({ spec }) {
  const { name, labels, ...rest } = spec;
  const text = (value) => (typeof value === "string" ? value.trim() : JSON.stringify(value));
  const entry = ([key, value]) => h("div", h("dt", key), h("dd", text(value)));
  return panel("Job file", null, h("dl.spec", Object.entries(rest).map(entry)));
}
