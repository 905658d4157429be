// Turns pieces of output into the lines that a terminal would show, keeping only the newest.

export const MAX_LINES = 2000;
const MAX_LINE_LENGTH = 4000;

/** Colours, cursor movements and titles, then any other control character but tab. */
const CONTROLS =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it is for
  /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f]/g;

export class Lines {
  /** Each is `{number, attempt, rank, stream, time, raw}`. */
  all = [];
  dropped = 0;
  #unended = new Map();

  add({ attempt, rank, stream, time, text }) {
    const source = `${attempt} ${rank} ${stream}`;
    const pieces = text.split("\n");
    pieces.forEach((piece, position) => {
      const isEnded = position < pieces.length - 1;
      if (!isEnded && !piece) return;
      let line = this.#unended.get(source);
      if (!line || line.number < this.dropped) {
        line = { number: this.dropped + this.all.length, attempt, rank, stream, time, raw: "" };
        this.all.push(line);
      }
      // A progress bar redraws its line after a carriage return.
      const raw = line.raw + piece;
      line.raw = raw
        .slice(raw.slice(0, -1).replace(/\r+$/, "").lastIndexOf("\r") + 1)
        .slice(0, MAX_LINE_LENGTH + 1);
      if (isEnded) this.#unended.delete(source);
      else this.#unended.set(source, line);
    });
    this.dropped += this.all.splice(0, Math.max(0, this.all.length - MAX_LINES)).length;
  }
}

export const textOf = ({ raw }) =>
  raw.replace(CONTROLS, "") + (raw.length > MAX_LINE_LENGTH ? "…" : "");
