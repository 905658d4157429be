// What the browser remembers between visits. Where it may not, the tab remembers alone.

const fallback = new Map();

export function recall(name) {
  try {
    return localStorage.getItem(`godwit.${name}`);
  } catch {
    return fallback.get(name) ?? null;
  }
}

/** Null forgets it. */
export function remember(name, value) {
  try {
    if (value === null) localStorage.removeItem(`godwit.${name}`);
    else localStorage.setItem(`godwit.${name}`, value);
  } catch {
    fallback.set(name, value);
  }
}
