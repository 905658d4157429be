// The form that a reader without a valid token sees.

import { h } from "./dom.js";

export function signInForm(reason, signIn) {
  const input = h("input", { id: "token", type: "password", autocomplete: "off", required: true });
  const problem = h("p.problem", { role: "alert" }, reason);
  const onsubmit = (event) => {
    event.preventDefault();
    // People paste the whole link, or a whole header.
    const token = input.value.trim().replace(/^.*#token=|^bearer\s+/i, "");
    if (/^[!-~]+$/.test(token)) signIn(token);
    else problem.textContent = "A token is one word of plain ASCII. Copy it again.";
  };
  return h(
    "form.panel.sign-in",
    { onsubmit },
    h("img", { src: "static/godwit.svg", alt: "" }),
    h("h1", "Sign in to Godwit"),
    h(
      "p",
      "Open the link that ",
      h("code", "godwit dev"),
      " printed, or paste a token from your admin.",
    ),
    h("label", { for: "token" }, "Token"),
    input,
    problem,
    h("button.primary", "Sign in"),
  );
}
