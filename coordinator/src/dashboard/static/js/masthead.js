// The bar at the top: the pages, whether what is shown is live, who is signed in, and the theme.

import { h, patch } from "./dom.js";
import { words } from "./format.js";
import { link } from "./route.js";
import { recall, remember } from "./saved.js";

const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
if (recall("theme")) root.dataset.theme = recall("theme");

/** Switching back to the system's theme follows the system again. */
function switchTheme() {
  const system = prefersDark.matches ? "dark" : "light";
  const next = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  if (next === system) delete root.dataset.theme;
  else root.dataset.theme = next;
  remember("theme", root.dataset.theme ?? null);
}

export function drawMasthead({ viewer, status, section, signOut }) {
  const tab = (text, name) =>
    h("a", { href: link(name ? [name] : []), "aria-current": section === name && "page" }, text);
  const theme = "Switch between light and dark";
  patch(
    document.getElementById("masthead"),
    h("span.brand", h("img", { src: "static/godwit.svg", alt: "" }), h("span", "Godwit")),
    h("nav", { "aria-label": "Pages" }, viewer && [tab("Cluster"), tab("Jobs", "jobs")]),
    h("span.status", { role: "status" }, status && words(status)),
    h(
      "span.viewer",
      viewer && [h("b", viewer.name), ` ${viewer.role}`, viewer.tenant && ` of ${viewer.tenant}`],
    ),
    h("button.quiet.theme", { "aria-label": theme, title: theme, onclick: switchTheme }),
    signOut && h("button.quiet", { onclick: () => signOut() }, "Sign out"),
  );
}
