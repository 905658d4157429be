// A thousand tiles are one stop for Tab, and the arrow keys move among them.

/** Returns a function to call after tiles have come or gone. */
export function steerWithArrows(container, selector) {
  let stop = null;
  const makeStop = (tile) => {
    if (stop) stop.tabIndex = -1;
    stop = tile;
    if (stop) stop.tabIndex = 0;
  };
  container.addEventListener(
    "focusin",
    ({ target }) => target.matches(selector) && makeStop(target),
  );
  container.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const tiles = [...container.querySelectorAll(selector)];
    const at = tiles.indexOf(event.target);
    const move = {
      ArrowLeft: () => tiles[at - 1],
      ArrowRight: () => tiles[at + 1],
      ArrowUp: () => inNextRow(event.target, tiles.slice(0, at).reverse()),
      ArrowDown: () => inNextRow(event.target, tiles.slice(at + 1)),
      Home: () => tiles[0],
      End: () => tiles.at(-1),
    }[event.key];
    if (!move) return;
    event.preventDefault();
    move()?.focus();
  });
  return () => container.contains(stop) || makeStop(container.querySelector(selector));
}

/** The tile nearest to `from`'s column, in the first other row that `others` reach. */
function inNextRow(from, others) {
  const { top, left } = from.getBoundingClientRect();
  let best = null;
  for (const tile of others) {
    const box = tile.getBoundingClientRect();
    if (box.top === top) continue;
    if (best && box.top !== best.top) break;
    const distance = Math.abs(box.left - left);
    if (!best || distance < best.distance) best = { tile, distance, top: box.top };
  }
  return best?.tile;
}
