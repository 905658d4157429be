// The slider that replays the cluster. A moment is a time, or an event's number after a single step.

import * as api from "./api.js";
import { h } from "./dom.js";
import { between, clock, iso, millis, number } from "./format.js";
import { adjust, current } from "./route.js";

const STEPS = 1000;
/** Browsers limit how often the address may change, and a drag would exceed that. */
const DRAG_MS = 120;
const PLAY_MS = 250;
/** How long the whole of history takes to play, unless it is shorter than that. */
const PLAY_ALL_MS = 60_000;

const isEvent = (at) => /^\d+$/.test(at);

export function timeBar(footer) {
  // `shown` is what the page last drew: `{at, seq, time}`. `dragged` is a time yet to be asked for.
  let [cluster, began, shown, dragged, playing, isAsking] = [null, null, null, null, null, false];

  const button = (name, label, onclick) =>
    h(`button.quiet.${name}`, { "aria-label": label, title: label, onclick });
  const back = button("back", "Previous event", () => step(-1));
  const play = button("play", "Play", () => (playing ? stop() : startPlaying()));
  const forward = button("forward", "Next event", () => step(1));
  const slider = h("input", {
    type: "range",
    max: STEPS,
    value: STEPS,
    "aria-label": "Time",
    oninput: drag,
  });
  const exact = h("input", {
    type: "datetime-local",
    step: 1,
    "aria-label": "Go to a time",
    onchange: jump,
  });
  const [from, caption] = [h("span.from"), h("span.caption")];
  const live = h("button.live", { onclick: () => go(null) }, "Go live");
  footer.replaceChildren(h("div.steps", back, play, forward), from, slider, caption, exact, live);

  const now = () => millis(cluster.now);
  const momentAt = (time) => (time >= now() ? null : iso(Math.max(time, began)));

  function go(at) {
    stop();
    adjust({ at });
  }

  function drag() {
    if (dragged === null) {
      setTimeout(() => {
        go(momentAt(dragged));
        dragged = null;
      }, DRAG_MS);
    }
    dragged =
      slider.valueAsNumber === STEPS
        ? Infinity
        : began + ((now() - began) * slider.valueAsNumber) / STEPS;
    // Only now, since it repaints, which would put the slider back.
    stop();
  }

  function jump() {
    // A year that is still being typed is before any history.
    if (exact.value && new Date(exact.value).getFullYear() >= 2000)
      go(momentAt(millis(exact.value)));
  }

  function step(by) {
    const { at } = current();
    const seq = (isEvent(at) ? Number(at) : ((at ? shown?.seq : null) ?? cluster.seq)) + by;
    go(seq > cluster.seq ? null : String(Math.max(seq, 1)));
  }

  function startPlaying() {
    let { at } = current();
    let time = at && shown?.time ? millis(shown.time) : began;
    const stride = PLAY_MS * Math.max(2, (now() - began) / PLAY_ALL_MS);
    playing = setInterval(() => {
      if (current().at !== at) return stop();
      if (shown?.at !== at) return;
      time += stride;
      at = momentAt(time);
      if (!at) stop();
      adjust({ at });
    }, PLAY_MS);
    paint();
  }

  function stop() {
    clearInterval(playing);
    playing = null;
    if (cluster) paint();
  }

  function paint() {
    const { at } = current();
    const isSettled = shown?.at === at;
    const asked = at && millis(isEvent(at) ? shown?.time : at);
    const time = Math.min(dragged ?? (asked || Infinity), now());
    for (const control of [back, play, forward, slider, exact]) control.disabled = began === null;
    play.ariaPressed = String(playing !== null);
    live.ariaDisabled = String(!at);
    if (began === null) return;
    // History grows under a thumb that is held, which must not make it slip.
    if (dragged === null && !slider.matches(":active")) {
      const position = Math.round((STEPS * (time - began)) / Math.max(now() - began, 1));
      slider.value = at ? Math.min(position, STEPS - 1) : STEPS;
    }
    slider.style.setProperty("--filled", `${(100 * slider.valueAsNumber) / STEPS}%`);
    slider.ariaValueText = at ? clock(time) : "Now";
    from.textContent = clock(began);
    const event = at ? isSettled && shown.seq : cluster.seq;
    const when = time < now() ? `${between(time, now())} ago` : "Now";
    caption.replaceChildren(
      h("b", when),
      h("span", event === false ? "Loading…" : event && `Event ${number(event)}`),
    );
    if (document.activeElement !== exact) {
      exact.value = iso(time - new Date(time).getTimezoneOffset() * 60_000).slice(0, 19);
    }
  }

  async function findBeginning() {
    isAsking = true;
    // After a failure it is asked again with the next pulse.
    began = await api.overview({ at: "1" }).then(
      ({ time }) => millis(time),
      () => null,
    );
    isAsking = false;
    paint();
  }

  return {
    stop,
    draw(newest) {
      cluster = newest;
      if (began === null && !isAsking) findBeginning();
      paint();
    },
    /** A page with nothing to show at that moment gives neither `seq` nor `time`. */
    settle(at, { seq, time }) {
      shown = isEvent(at)
        ? { at, seq: Number(at), time: time ?? shown?.time }
        : { at, seq, time: time ?? at };
    },
  };
}
