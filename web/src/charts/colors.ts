// Colours for queues and jobs. All are middle tones, which stand out in both themes.

const PALETTE = [
  "#5b8def",
  "#22b8a5",
  "#f2994a",
  "#a47df0",
  "#ee77ab",
  "#8fbf45",
  "#45bde8",
  "#dcb730",
  "#b98b6a",
  "#7c83db",
  "#5fae7e",
  "#d9776f",
];

/** For text on any of them. */
export const ON_COLOR = "#0c1424";

/** Neighbouring numbers get hues that are far apart. */
export function colorOfNumber(value: number): string {
  return `hsl(${Math.round(value * 137.508) % 360} 62% ${58 + (value % 3) * 5}%)`;
}

function hash(text: string): number {
  return [...text].reduce((sum, character) => (sum * 31 + character.charCodeAt(0)) % 9973, 0);
}

/** The first names get the palette in turn, and any other a colour of its own. */
export function colorsFor(names: readonly string[]): (name: string) => string {
  const colors = new Map(names.map((name, at) => [name, PALETTE[at] ?? colorOfNumber(at)]));
  return (name) => colors.get(name) ?? colorOfNumber(hash(name));
}
