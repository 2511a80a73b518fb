// Light or dark: the system's choice, until the reader makes another.

import { computed, signal } from "@preact/signals";
import { recall, remember } from "./storage";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const system = signal(prefersDark.matches ? "dark" : "light");
prefersDark.addEventListener("change", () => {
  system.value = prefersDark.matches ? "dark" : "light";
});
const chosen = signal(recall("theme"));

export const theme = computed(() => chosen.value || system.value);
theme.subscribe((name) => {
  document.documentElement.dataset.theme = name;
});

export function toggleTheme(): void {
  const next = theme.value === "dark" ? "light" : "dark";
  chosen.value = next === system.value ? "" : next;
  remember("theme", chosen.value);
}

const INKS = [
  "text",
  "muted",
  "line",
  "surface",
  "sunken",
  "idle",
  "other",
  "accent",
  "good",
  "warning",
  "bad",
] as const;

export type Ink = Record<(typeof INKS)[number] | "font", string>;

// Canvases are not drawn again by themselves when the font arrives.
const fontsLoaded = signal(0);
document.fonts.addEventListener("loadingdone", () => fontsLoaded.value++);

/** The style sheet's colours and font, for canvases. */
export const ink = computed(() => {
  void fontsLoaded.value;
  document.documentElement.dataset.theme = theme.value;
  const style = getComputedStyle(document.documentElement);
  const entries = [...INKS, "font"].map((name) => [name, style.getPropertyValue(`--${name}`)]);
  return Object.fromEntries(entries) as Ink;
});
