import type { JSX } from "preact";

const CIRCLE = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 0 0 0-13";

const PATHS = {
  map: "M2 2h5v5H2zM9 2h5v5H9zM2 9h5v5H2zM9 9h5v5H9z",
  timeline: "M2 3.5h7M5 8h9M3.5 12.5h6",
  jobs: "M5.5 3.5H14M5.5 8H14M5.5 12.5H14M2 3.5h.1M2 8h.1M2 12.5h.1",
  queues: "M3 14V8M8 14V2M13 14V5.5",
  pools: "M2 2.5h12v4.5H2zM2 9h12v4.5H2zM4.5 4.75h.1M4.5 11.25h.1",
  search: "M7 2a5 5 0 1 0 0 10A5 5 0 0 0 7 2M10.7 10.7L14 14",
  moon: "M13.5 9.5A6 6 0 1 1 6.5 2.5a5 5 0 0 0 7 7z",
  sun: "M8 5.2a2.8 2.8 0 1 0 0 5.6a2.8 2.8 0 0 0 0-5.6M8 1v1.3M8 13.7V15M1 8h1.3M13.7 8H15M3 3l1 1M12 12l1 1M3 13l1-1M12 4l1-1",
  keys: "M1.5 4h13v8.5h-13zM4.5 7h.1M8 7h.1M11.5 7h.1M5.5 9.8h5",
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3l-3 3",
  close: "M4 4l8 8M12 4l-8 8",
  alert: "M8 2L1.5 13.5h13zM8 6.5v3M8 11.5v.1",
  info: `${CIRCLE}M8 7.5V11M8 5v.1`,
  clock: `${CIRCLE}M8 4.5V8l2.5 1.5`,
  check: `${CIRCLE}M5.2 8.2l2 2l3.6-4`,
  lock: "M3 7h10v7H3zM5.5 7V4.5a2.5 2.5 0 0 1 5 0V7",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
