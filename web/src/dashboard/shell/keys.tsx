// Keys that work in every view, and the list of all keys.

import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Dialog, IconButton } from "../../ui/controls";
import { toggleTheme } from "../../ui/theme";
import { Facts } from "../../ui/widgets";
import { href } from "../route";
import { VIEWS } from "./views";

const KEYS: [string, string][] = [
  ["1 2 3 4 5", "Go to a view"],
  ["/", "Search in this view"],
  ["j k", "Next and previous in a list"],
  ["Enter", "Open it"],
  ["m", "Go to the map or the timeline"],
  ["← ↑ → ↓", "Choose a node or a job there"],
  ["Esc", "Leave a field, or drop the choice"],
  ["t", "Light or dark"],
  ["?", "This list"],
];

function focus(selector: string): void {
  document.querySelector<HTMLElement>(selector)?.focus();
}

function step(by: number): void {
  const items = [...document.querySelectorAll<HTMLElement>("main [data-item]")];
  const at = items.indexOf(document.activeElement as HTMLElement);
  items[at < 0 ? 0 : at + by]?.focus();
}

export function Keys(): JSX.Element {
  const [open, setOpen] = useState(false);
  useEffect(() => {
    const actions: Record<string, (() => void) | undefined> = {
      ...Object.fromEntries(
        VIEWS.map(({ name }, at) => [at + 1, () => location.assign(href(name))]),
      ),
      "/": () => focus("main .search input"),
      j: () => step(1),
      k: () => step(-1),
      m: () => focus("main .surface"),
      Escape: () => document.querySelector<HTMLElement>("main [data-dismiss]")?.click(),
      t: toggleTheme,
      "?": () => setOpen(true),
    };
    function onKey(event: KeyboardEvent): void {
      const target = event.target as HTMLElement;
      if (event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog")) return;
      if (target.matches("input, select")) {
        if (event.key === "Escape") target.blur();
        return;
      }
      const action = actions[event.key];
      if (action) event.preventDefault();
      action?.();
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);

  return (
    <>
      <IconButton icon="keys" label="Keys" onClick={() => setOpen(true)} />
      {open && (
        <Dialog title="Keys" onClose={() => setOpen(false)}>
          <Facts
            rows={KEYS.map(([keys, what]) => [
              what,
              keys.split(" ").map((key) => <kbd>{key}</kbd>),
            ])}
          />
          <form method="dialog">
            <button type="submit">Close</button>
          </form>
        </Dialog>
      )}
    </>
  );
}
