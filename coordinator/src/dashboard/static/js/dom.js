// Building and updating elements. Strings only ever become text nodes or attribute values, and the
// Content-Security-Policy makes `innerHTML` throw, so users' text cannot turn into markup.

const HANDLERS = ["onclick", "onchange", "oninput", "onkeydown", "onsubmit"];

/** `h("a.badge.quiet", {href}, "text", child)`. Whatever is null, undefined or false is left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (isNothing(value)) continue;
    if (name === "class") element.className = `${element.className} ${value}`.trim();
    else if (name === "style") element.style.cssText = value;
    // A handler that returned false would cancel its event.
    else if (HANDLERS.includes(name)) element[name] = (event) => void value(event);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(rest));
  return element;
}

/** Gives `parent` these children, changing only what differs, so focus and selections survive. */
export function patch(parent, ...children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) if (keyOf(old) && !keys.has(keyOf(old))) old.remove();
  const present = new Set([...parent.childNodes].map(keyOf));
  wanted.forEach((fresh, position) => {
    const old = parent.childNodes[position];
    if (!old || (keyOf(fresh) && !present.has(keyOf(fresh))))
      parent.insertBefore(fresh, old ?? null);
    else if (old.nodeName !== fresh.nodeName || keyOf(old) !== keyOf(fresh)) old.replaceWith(fresh);
    else if (old !== fresh) update(old, fresh);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames())
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The policy refuses a style attribute, but not the same text through the object model.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  patch(old, [...fresh.childNodes]);
}

const isNothing = (value) => value === null || value === undefined || value === false;
const keyOf = (node) => node.dataset?.key;

function nodes(children) {
  const asNode = (child) => (child instanceof Node ? child : document.createTextNode(child));
  return children
    .flat(Infinity)
    .filter((child) => !isNothing(child))
    .map(asNode);
}
