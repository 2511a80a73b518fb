// Small parts that show things.

import type { ComponentChildren, JSX } from "preact";
import { percent, sentence } from "./format";
import logo from "./icon.svg";
import { Icon, type IconName } from "./icons";

export type Tone = "plain" | "accent" | "good" | "warning" | "bad";

interface Parent {
  children?: ComponentChildren;
}

export function Logo(): JSX.Element {
  return (
    <span class="logo">
      <img src={logo} alt="" />
      Berth
    </span>
  );
}

export function Badge({ tone, children }: { tone: Tone } & Parent): JSX.Element {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Swatch({ color }: { color: string }): JSX.Element {
  return <span class="swatch" style={{ background: color }} />;
}

export function Card(
  props: { title?: ComponentChildren; tools?: ComponentChildren; class?: string } & Parent,
): JSX.Element {
  return (
    <section class={`card ${props.class ?? ""}`}>
      {(props.title || props.tools) && (
        <header>
          {props.title && <h2>{props.title}</h2>}
          {props.tools}
        </header>
      )}
      {props.children}
    </section>
  );
}

export function Stat(props: { label: string; value: string; note?: string } & Parent): JSX.Element {
  return (
    <div class="card stat">
      <span class="muted">{props.label}</span>
      <div>
        <strong>{props.value}</strong> <span class="muted">{props.note}</span>
      </div>
      {props.children}
    </div>
  );
}

/** A bar of parts, each a share from 0 to 1 of its length. */
export function Meter({ parts }: { parts: { share: number; color: string }[] }): JSX.Element {
  return (
    <div class="meter" aria-hidden="true">
      {parts.map(({ share, color }) => (
        <span style={{ width: percent(share, 2), background: color }} />
      ))}
    </div>
  );
}

/** Rows with no value are left out. */
export function Facts({ rows }: { rows: [string, ComponentChildren][] }): JSX.Element {
  const given = rows.filter(([, value]) => value || value === 0);
  return (
    <dl class="facts">
      {given.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** One of the server's messages, which have commands in backquotes. */
export function Message({ text }: { text: string }): JSX.Element {
  return (
    <>
      {sentence(text)
        .split("`")
        .map((part, at) => (at % 2 ? <code>{part}</code> : part))}
    </>
  );
}

export function Notice(props: { tone: Tone; icon?: IconName } & Parent): JSX.Element {
  const grave = props.tone === "bad" || props.tone === "warning";
  return (
    <div class={`notice ${props.tone}`} role={props.tone === "bad" ? "alert" : undefined}>
      <Icon name={props.icon ?? (grave ? "alert" : "info")} />
      <div>{props.children}</div>
    </div>
  );
}

/** Stands where there is nothing to show, and says why. */
export function Empty(props: { icon: IconName; title: string } & Parent): JSX.Element {
  return (
    <div class="empty">
      <Icon name={props.icon} />
      <h3>{props.title}</h3>
      <p>{props.children}</p>
    </div>
  );
}

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** "number" aligns it to the right, and "wide" takes the width that is left. */
  class?: string;
}

export function Table<Row>(props: {
  columns: (Column<Row> | false)[];
  rows: Row[];
  keyOf: (row: Row) => string | number;
}): JSX.Element {
  const columns = props.columns.filter((column) => column !== false);
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th class={column.class}>{column.title}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {props.rows.map((row) => (
            <tr key={props.keyOf(row)}>
              {columns.map((column) => (
                <td class={column.class}>{column.cell(row)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
