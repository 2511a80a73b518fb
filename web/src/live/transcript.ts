// Turns replicas' output, which is cut at any byte, into the lines that a terminal would leave.

import type { LogChunk } from "../api/types";
import { printable } from "../ui/format";

export const MOST_LINES = 5000;
const LONGEST_LINE = 4000;
const NEWLINE = 10;

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it finds
const ESCAPE_SEQUENCES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)/g;

export interface Line {
  number: number;
  /** Unset for Berth's own notices. */
  from?: Omit<LogChunk, "data">;
  text: string;
}

interface Writer {
  decoder: TextDecoder;
  /** Its line that has no end yet, and all that it has written to that since a carriage return. */
  line?: Line;
  raw: string;
}

function toBytes(base64: string): Uint8Array {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/** A progress bar leaves only its last state. A last carriage return is kept for what follows. */
function sinceReturn(raw: string): string {
  let end = raw.length;
  while (raw[end - 1] === "\r") end--;
  const start = end === 0 ? 0 : raw.lastIndexOf("\r", end - 1) + 1;
  return raw.slice(start, Math.min(end, start + LONGEST_LINE)) + raw.slice(end, end + 1);
}

function toText(raw: string): string {
  const text = printable(raw.replace("\r", "").replace(ESCAPE_SEQUENCES, ""));
  return raw.length >= LONGEST_LINE ? `${text}…` : text;
}

/** Keeps the last MOST_LINES lines. */
export class Transcript {
  lines: Line[] = [];
  /** Whether earlier output is missing. */
  cut = false;
  private count = 0;
  private attempt?: number;
  private readonly writers = new Map<string, Writer>();

  add({ data, ...from }: LogChunk): void {
    if (!from.role) {
      const text = new TextDecoder().decode(toBytes(data)).trim();
      this.lines.push({ number: this.count++, text: printable(text) });
      return;
    }
    const last = this.attempt ?? from.attempt;
    if (from.index === undefined && from.attempt > last) {
      this.lines.push({ number: this.count++, text: `Attempt ${from.attempt}` });
    }
    this.attempt = Math.max(last, from.attempt);
    const key = [from.index, from.attempt, from.role, from.rank, from.stream].join();
    const writer = this.writers.get(key) ?? { decoder: new TextDecoder(), raw: "" };
    const bytes = toBytes(data);
    const parts = writer.decoder.decode(bytes, { stream: true }).split("\n");
    parts.forEach((part, at) => {
      const ends = at < parts.length - 1;
      if (!ends && !part) return;
      // A progress bar's line may have been cut off by others' lines.
      if (!writer.line || writer.line.number < (this.lines[0]?.number ?? 0)) {
        writer.line = { number: this.count++, from, text: "" };
        this.lines.push(writer.line);
      }
      writer.raw = sinceReturn(writer.raw + part);
      writer.line.text = toText(writer.raw);
      if (ends) Object.assign(writer, { line: undefined, raw: "" });
    });
    if (bytes.at(-1) === NEWLINE) this.writers.delete(key);
    else this.writers.set(key, writer);
    if (this.lines.length > MOST_LINES) {
      this.lines = this.lines.slice(-MOST_LINES);
      this.cut = true;
    }
  }

  /** Forgets all, since what comes next does not follow from it. */
  skip(): void {
    this.lines = [];
    this.writers.clear();
    this.cut = true;
  }
}
