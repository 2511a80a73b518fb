// Amounts, times and others' text, as people read them. Times are milliseconds since 1970.

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS = { d: DAY, h: HOUR, m: MINUTE, s: 1000 };

const fine = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const hours = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
const clock = new Intl.DateTimeFormat("en", hours);
const exactClock = new Intl.DateTimeFormat("en", { ...hours, second: "2-digit" });
const date = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

export function number(value: number): string {
  return (Math.abs(value) >= 1000 ? whole : fine).format(value);
}

export function count(value: number, noun: string): string {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function percent(part: number, digits = 0): string {
  return `${(100 * (part || 0)).toFixed(digits)}%`;
}

export function bytes(value: number): string {
  const power = Math.max(0, Math.min(5, Math.floor(Math.log2(value) / 10)));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power];
  return `${number(Math.round((10 * value) / 1024 ** power) / 10)} ${unit}`;
}

/** `resource` is a key of the API's maps of amounts. */
export function amount(resource: string, value: number): string {
  return resource === "memory" ? bytes(value) : number(value);
}

export function resourceName(resource: string): string {
  if (resource.startsWith("gpus/")) return `${resource.slice("gpus/".length)} GPUs`;
  return { gpus: "GPUs", cpu: "CPUs", memory: "Memory" }[resource] ?? resource;
}

/** Its two largest units, as in "1h 30m". */
export function duration(ms: number): string {
  const units = Object.entries(UNITS);
  const first = units.findIndex(([, size]) => ms >= size);
  if (first < 0) return "0s";
  let left = ms;
  return units
    .slice(first, first + 2)
    .flatMap(([unit, size]) => {
      const many = Math.floor(left / size);
      left -= many * size;
      return many > 0 ? `${many}${unit}` : [];
    })
    .join(" ");
}

/** As `duration`, without the seconds that would flicker. */
export function roughDuration(ms: number): string {
  return duration(ms < MINUTE ? ms : ms - (ms % MINUTE));
}

/** Reads "1h30m". Undefined if it is no such text. */
export function parseDuration(text: string): number | undefined {
  if (!/^(\d+(\.\d+)?[dhms])+$/.test(text)) return undefined;
  const parts = [...text.matchAll(/([\d.]+)([dhms])/g)];
  return sum(parts, ([, many, unit]) => Number(many) * UNITS[unit as keyof typeof UNITS]);
}

export function sum<T>(items: readonly T[], value: (item: T) => number): number {
  return items.reduce((total, item) => total + value(item), 0);
}

/** In the reader's time zone, with the day unless that is today. */
export function moment(time: number, now: number, exact = false): string {
  const today = new Date(time).toDateString() === new Date(now).toDateString();
  return `${today ? "" : `${date.format(time)}, `}${(exact ? exactClock : clock).format(time)}`;
}

/** The time of day, or at midnight the day. */
export function clockTick(time: number): string {
  const text = clock.format(time);
  return text === "00:00" ? date.format(time) : text;
}

export function relative(time: number, now: number): string {
  if (Math.abs(time - now) < 2000) return "now";
  return time > now ? `in ${roughDuration(time - now)}` : `${roughDuration(now - time)} ago`;
}

/** A code, as in "out_of_memory", in words. */
export function words(code: string): string {
  return code.replaceAll("_", " ");
}

/** The server's messages begin in lower case and have no full stop. */
export function sentence(message: string): string {
  return message.charAt(0).toUpperCase() + message.slice(1) + (/[.?!]$/.test(message) ? "" : ".");
}

/** Spells out control characters other than tabs, and those that would reorder the text. */
export function printable(text: string): string {
  return text.replace(/(?!\t)[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code.padStart(4, "0")}` : `\\x${code.padStart(2, "0")}`;
  });
}
