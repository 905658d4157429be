// Where the reader is. The page, its filters and the moment are all in the address's fragment, so
// any view can be bookmarked, and Back works.

export function current() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const params = new URLSearchParams(query.join("?"));
  return { path: path.split("/").filter(Boolean), params, at: params.get("at") || null };
}

/** A link that stays at the present moment of replay, unless `params` names another. */
export function link(path, params = {}) {
  const query = Object.entries({ at: current().at, ...params }).filter(([, value]) => value);
  return `#/${path.join("/")}${query.length ? `?${new URLSearchParams(query)}` : ""}`;
}

export const jobLink = (tenant, id) => link(["jobs", tenant, id]);

/** Changes parameters without a new entry in the browser's history. Null removes one. */
export function adjust(changes) {
  const { path, params } = current();
  location.replace(link(path, { ...Object.fromEntries(params), ...changes }));
}
