// Small parts that take input.

import type { ComponentChildren, JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Icon, type IconName } from "./icons";
import { theme, toggleTheme } from "./theme";

const TYPING_PAUSE_MS = 250;

interface Choice {
  label: string;
  value: string;
  /** Each is a value and its name. */
  options: (readonly [string, string])[];
  onChange: (value: string) => void;
}

export function Segments({ label, value, options, onChange }: Choice): JSX.Element {
  return (
    <fieldset class="segments" aria-label={label}>
      {options.map(([each, name]) => (
        <button
          key={each}
          type="button"
          aria-pressed={each === value}
          onClick={() => onChange(each)}
        >
          {name}
        </button>
      ))}
    </fieldset>
  );
}

/** A value that is not among the options, as from an old link, is added to them. */
export function Select({ label, value, options, onChange }: Choice): JSX.Element {
  const all = options.some(([each]) => each === value) ? options : [...options, [value, value]];
  return (
    <select
      aria-label={label}
      value={value}
      onChange={(event) => onChange(event.currentTarget.value)}
    >
      {all.map(([each, name]) => (
        <option key={each} value={each}>
          {name}
        </option>
      ))}
    </select>
  );
}

/** Reports its text when typing pauses, and on Enter. "/" goes to the one that is a `search`. */
export function Field(props: {
  label: string;
  value: string;
  onChange: (value: string) => void;
  placeholder?: string;
  search?: boolean;
}): JSX.Element {
  const [draft, setDraft] = useState<string>();
  const onChange = useRef(props.onChange);
  onChange.current = props.onChange;
  const report = (): void => {
    if (draft === undefined) return;
    onChange.current(draft);
    setDraft(undefined);
  };
  useLayoutEffect(() => {
    const timer = setTimeout(report, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [draft]);
  return (
    <span class={props.search ? "field search" : "field"}>
      {props.search && <Icon name="search" />}
      <input
        type="text"
        aria-label={props.label}
        placeholder={props.placeholder ?? props.label}
        spellcheck={false}
        value={draft ?? props.value}
        onInput={(event) => setDraft(event.currentTarget.value)}
        onKeyDown={(event) => event.key === "Enter" && report()}
        onBlur={report}
      />
      {props.search && <kbd>/</kbd>}
    </span>
  );
}

export function IconButton(props: {
  icon: IconName;
  label: string;
  onClick: () => void;
}): JSX.Element {
  return (
    <button
      type="button"
      class="bare"
      title={props.label}
      aria-label={props.label}
      onClick={props.onClick}
    >
      <Icon name={props.icon} />
    </button>
  );
}

export function ThemeButton(): JSX.Element {
  const dark = theme.value === "dark";
  const label = dark ? "Light theme" : "Dark theme";
  return <IconButton icon={dark ? "sun" : "moon"} label={label} onClick={toggleTheme} />;
}

/** It is open while it is rendered. A form in it with the method "dialog" closes it. */
export function Dialog(props: {
  title: string;
  onClose: () => void;
  children: ComponentChildren;
}): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} class="card" aria-label={props.title} onClose={props.onClose}>
      <h2>{props.title}</h2>
      {props.children}
    </dialog>
  );
}
