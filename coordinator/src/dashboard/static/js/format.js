// Numbers, times and codes, as people read them.

const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const brief = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const HOURS = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const timeOnly = new Intl.DateTimeFormat("en", HOURS);
const withDate = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", ...HOURS });

export const number = (value) => plain.format(value);
export const roughly = (value) => brief.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const percent = (part, whole) => `${whole > 0 ? (100 * part) / whole : 0}%`;

/** `node_lost` becomes `Node lost`. */
export const words = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");

export const fullStop = (text) => text.replace(/\.?$/, ".");
export const sentence = (text) => fullStop(text.replace(/^./, (first) => first.toUpperCase()));

export const millis = (time) => new Date(time).getTime();
export const iso = (time) => new Date(time).toISOString();

/** In the browser's time zone, with the date unless it is today. */
export function clock(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? timeOnly : withDate).format(date);
}

/** The two largest units, such as `3h 12m`. */
export function duration(seconds) {
  if (seconds > 0 && seconds < 9.95) return `${brief.format(seconds)}s`;
  const whole = Math.max(0, Math.round(seconds));
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "m"],
    [1, "s"],
  ];
  const first = units.findIndex(([size]) => whole >= size);
  if (first < 0 || first === 3) return `${whole}s`;
  const [[large, name], [small, next]] = units.slice(first);
  const rest = Math.floor((whole % large) / small);
  return `${Math.floor(whole / large)}${name}${rest ? ` ${rest}${next}` : ""}`;
}

export const between = (from, to) => duration((millis(to) - millis(from)) / 1000);

export function gpuTime(seconds) {
  const [size, unit] = seconds >= 3600 ? [3600, "h"] : seconds >= 120 ? [60, "min"] : [1, "s"];
  return `${brief.format(seconds / size)} GPU-${unit}`;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${brief.format(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** `[0, 1, 2, 5]` becomes `[[0, 3], [5, 1]]`: each run's start and length. */
export function runs(positions) {
  const found = [];
  for (const position of [...positions].sort((a, b) => a - b)) {
    const last = found.at(-1);
    if (last && last[0] + last[1] === position) last[1] += 1;
    else found.push([position, 1]);
  }
  return found;
}

export const ranges = (positions) =>
  runs(positions)
    .map(([at, length]) => (length > 1 ? `${at}–${at + length - 1}` : at))
    .join(", ");
