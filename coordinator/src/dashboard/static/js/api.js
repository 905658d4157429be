// Every request that the dashboard makes. They are those of the public HTTP API.

import { fullStop, sentence } from "./format.js";

/** Longer than a coordinator takes to say that it finds no leader, or to replay. */
const PATIENCE_MS = 45_000;
/** A connection that has silently died must not leave the page saying "Live" for long. */
const PULSE_PATIENCE_MS = 8000;

let token = null;

export function useToken(newToken) {
  token = newToken;
}

class Failure extends Error {
  /** The status is 0 if nothing answered. */
  constructor(status, message) {
    super(message);
    this.status = status;
    /** The request itself is at fault, so the cluster is not. */
    this.isRefusal = [400, 403, 404, 409, 410, 422].includes(status);
  }
}

async function ask(path, params = {}, { method = "GET", patience = PATIENCE_MS } = {}) {
  const query = new URLSearchParams(
    Object.entries(params).filter(([, value]) => value || value === 0),
  );
  const request = {
    method,
    headers: { Authorization: `Bearer ${token}` },
    cache: "no-store",
    signal: AbortSignal.timeout(patience),
  };
  let response, body;
  try {
    response = await fetch(`v1/${path}?${query}`, request);
    body = await response.json();
  } catch (error) {
    const isSlow = error.name === "TimeoutError";
    throw new Failure(
      0,
      isSlow ? "The cluster does not answer." : "The coordinator cannot be reached.",
    );
  }
  if (response.ok) return body;
  const { field, message = response.statusText } = body.error ?? {};
  throw new Failure(response.status, field ? fullStop(`${field}: ${message}`) : sentence(message));
}

const job = (id, action) => `jobs/${encodeURIComponent(id)}/${action}`;

export async function whoAmI() {
  const { name, role, tenant } = await ask("whoami");
  return { name, role, tenant, seesAll: !tenant, mayAct: role === "member" || role === "admin" };
}

export const cluster = () => ask("cluster", {}, { patience: PULSE_PATIENCE_MS });
export const tenants = () => ask("tenants");
export const overview = (query) => ask("overview", query);
export const search = (query) => ask("search", query);
export const inspect = (id, query) => ask(job(id, "inspect"), query);
export const events = (id, query) => ask(job(id, "events"), query);
export const logs = (id, query) => ask(job(id, "logs"), query);
/** `action` is cancel, suspend or resume. */
export const control = (id, action, query) => ask(job(id, action), query, { method: "POST" });
