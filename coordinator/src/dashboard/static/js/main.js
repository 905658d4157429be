// Signs the reader in, and keeps the page that the address names up to date.

import * as api from "./api.js";
import { clusterPage } from "./cluster/page.js";
import { h, patch } from "./dom.js";
import { clock } from "./format.js";
import { jobPage } from "./job/page.js";
import { jobsPage } from "./jobs.js";
import { drawMasthead } from "./masthead.js";
import { empty } from "./parts.js";
import { oneAtATime, poll } from "./polling.js";
import * as route from "./route.js";
import { recall, remember } from "./saved.js";
import { signInForm } from "./sign-in.js";
import { dealLooks } from "./tenants.js";
import { timeBar } from "./time-bar.js";

/** Waits and usage change with the clock alone, so a page is redrawn this often without an event. */
const STALE_MS = 5000;

const [main, notice, footer] = ["page", "notice", "time"].map((id) => document.getElementById(id));

/** Null while nobody is signed in. */
let session = null;

/**
 * A page has an `element`, a `title` and `show({params, at, cluster})`. It may have `close()`, and
 * `isRestless` if it changes without events.
 */
function pageAt([section, tenant, id, ...rest], viewer) {
  if (!section) return clusterPage(viewer);
  if (section === "jobs" && !tenant) return jobsPage(viewer);
  if (section === "jobs" && id && !rest.length) return jobPage(viewer, tenant, id, refresh);
  const element = empty("There is no such page", h("a", { href: "#/" }, "Go to the cluster"));
  return { element, title: "Not found", show() {} };
}

const refresh = oneAtATime(async () => {
  const mine = session;
  if (!mine?.cluster) return;
  const [{ path, params, at }, { cluster }] = [route.current(), mine];
  if (mine.path !== path.join("/")) turnTo(path);
  const { page } = mine;
  const began = performance.now();
  main.ariaBusy = "true";
  try {
    const shown = await page.show({ params, at, cluster });
    if (mine !== session || page !== mine.page) return;
    if (main.firstChild !== page.element) main.replaceChildren(page.element);
    document.title = `${page.title} · Godwit`;
    if (shown) mine.timeBar.settle(at, shown);
    mine.drawn = { at: performance.now(), took: performance.now() - began, seq: cluster.seq };
    mine.pageFailure = null;
  } catch (error) {
    if (mine !== session) return;
    if (error.status === undefined) reportError(error);
    if (error.isRefusal) {
      mine.timeBar.settle(at, {});
      const advice =
        at && h("a", { href: route.link(path, { at: null }) }, "Return to the present");
      main.replaceChildren(empty("There is nothing to show here", error.message, h("br"), advice));
    }
    mine.pageFailure = error.isRefusal ? null : error;
    mine.drawn = error.isRefusal ? { at: performance.now(), took: 0, seq: cluster.seq } : null;
  } finally {
    main.ariaBusy = null;
  }
  drawFrame();
});

function turnTo(path) {
  const isFirst = !session.page;
  closePage();
  Object.assign(session, { path: path.join("/"), page: pageAt(path, session.viewer), drawn: null });
  main.replaceChildren(h("p.loading", "Loading…"));
  if (!isFirst) main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function closePage() {
  session?.page?.close?.();
  document.querySelector("dialog")?.close();
}

async function meetViewer() {
  const [viewer, { tenants }] = await Promise.all([api.whoAmI(), api.tenants()]);
  const [names, groups] = [
    tenants.map(({ name }) => name),
    new Set(tenants.map((it) => it.parent)),
  ];
  dealLooks(names.filter((name) => !groups.has(name)));
  return { ...viewer, tenants: names };
}

/** Asks the cheapest question there is, and the page's own only if the answer has changed. */
async function pulse() {
  const mine = session;
  try {
    mine.viewer ??= await meetViewer();
    mine.cluster = await api.cluster();
    Object.assign(mine, { failure: null, heardAt: Date.now() });
  } catch (error) {
    mine.failure = error;
  }
  if (mine !== session) return;
  drawFrame();
  if (mine.failure || !session) return;
  const { drawn, page, cluster } = mine;
  const age = drawn && performance.now() - drawn.at;
  const hasNews = drawn && (cluster.seq !== drawn.seq || page.isRestless || age > STALE_MS);
  // A page that is slow to get is asked for less often.
  if (!drawn || (!route.current().at && hasNews && age > 3 * drawn.took)) refresh();
}

function drawFrame() {
  const failure = session.failure ?? session.pageFailure;
  if (failure?.status === 401)
    return signOut("That token is not valid here. It may have been revoked.");
  const { at, path } = route.current();
  const status = failure ? "offline" : !session.cluster ? "connecting" : at ? "replay" : "live";
  document.body.dataset.status = status;
  drawMasthead({ viewer: session.viewer, status, section: path[0], signOut });
  const since =
    session.failure && session.heardAt && `What you see is from ${clock(session.heardAt)}. `;
  patch(notice, failure && h("p", h("strong", failure.message), " ", since, "Trying again…"));
  if (session.cluster) session.timeBar.draw(session.cluster);
  footer.hidden = !session.cluster;
}

function signIn(token) {
  endSession();
  remember("token", token);
  api.useToken(token);
  session = { timeBar: timeBar(footer) };
  main.replaceChildren(h("p.loading", "Connecting…"));
  drawFrame();
  session.stopPolling = poll(pulse, 1000);
}

function signOut(reason) {
  endSession();
  remember("token", null);
  api.useToken(null);
  document.title = "Sign in · Godwit";
  document.body.dataset.status = "signed-out";
  footer.hidden = true;
  patch(notice);
  drawMasthead({});
  main.replaceChildren(signInForm(reason, signIn));
  main.querySelector("input").focus();
}

function endSession() {
  closePage();
  session?.stopPolling();
  session?.timeBar.stop();
  session = null;
}

/** A token in a link leaves the address, and so the browser's history, at once. */
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) history.replaceState(null, "", "#/");
  return token;
}

function start(token) {
  if (token) signIn(token);
  else signOut();
}

addEventListener("hashchange", () => {
  const token = takeToken();
  if (token !== null) return start(token);
  if (session) drawFrame();
  refresh();
});
// Signing in or out in one tab does so in all.
addEventListener("storage", ({ key, newValue }) => key === "godwit.token" && start(newValue));
start(takeToken() ?? recall("token"));
