// Series that are stacked on each other, as columns or as areas.

import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import { number, sum } from "../ui/format";
import { type Ink, ink } from "../ui/theme";
import { Swatch } from "../ui/widgets";
import { Tip, useSize } from "./surface";

export interface Series {
  name: string;
  color: string;
  values: number[];
}

export interface StackProps {
  label: string;
  /** The first lies at the bottom. All have a value for each step. */
  series: Series[];
  shape: "columns" | "areas";
  /** Names a step, on the axis and in the tip. */
  step: (index: number) => string;
  /** The distance in steps between ticks, given how many fit. Default: a whole number. */
  tickEvery?: (fit: number) => number;
  /** The least top of the scale, so that charts side by side can share one. */
  top?: number;
  /** A dashed line, as for the capacity. */
  ceiling?: number;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** The sum of each step. */
export function totals(series: { values: number[] }[]): number[] {
  return (series[0]?.values ?? []).map((_, at) => sum(series, ({ values }) => values[at] ?? 0));
}

function toPlot(
  props: StackProps,
  ink: Ink,
): [Omit<uPlot.Options, "width" | "height">, uPlot.AlignedData] {
  const { series, ceiling } = props;
  const all = totals(series);
  const columns = props.shape === "columns";
  // Each layer reaches down to the axis, and hides the lower part of the one drawn before it.
  const layers = series.map((each, at) => ({ ...each, values: totals(series.slice(0, at + 1)) }));
  layers.reverse();
  const top = Math.max(...all, props.top ?? 0, ceiling ?? 0) || 1;
  const axis = { stroke: ink.muted, font: `11px ${ink.font}`, ticks: { show: false } };
  const points = { show: false };
  const paths = columns ? uPlot.paths.bars?.({ size: [0.7, 56] }) : undefined;
  const splits = (plot: uPlot): number[] => {
    const fit = Math.max(1, (plot.width - 60) / 72);
    const every = props.tickEvery?.(fit) ?? Math.ceil(all.length / fit);
    const length = Math.floor((all.length - 1) / every) + 1;
    return Array.from({ length }, (_, at) => at * every);
  };
  const options = {
    legend: { show: false },
    padding: [8, 12, 0, 0] as uPlot.Padding,
    cursor: { y: false, points, drag: { x: false, y: false } },
    scales: {
      x: {
        time: false,
        range: (): uPlot.Range.MinMax => (columns ? [-0.5, all.length - 0.5] : [0, all.length - 1]),
      },
      y: { range: (): uPlot.Range.MinMax => [0, top * 1.05] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        grid: { show: false },
        splits,
        values: (_: uPlot, at: number[]) => at.map(props.step),
      },
      {
        ...axis,
        size: 48,
        grid: { stroke: ink.line, width: 1 },
        values: (_: uPlot, at: number[]) => at.map((value) => compact.format(value)),
      },
    ],
    series: [
      {},
      ...layers.map(({ color }) => ({
        fill: color,
        stroke: color,
        width: 0,
        points,
        ...(paths && { paths }),
      })),
      { stroke: ink.muted, dash: [4, 4], width: 1, points },
    ],
  };
  const steps = all.map((_, at) => at);
  return [options, [steps, ...layers.map(({ values }) => values), all.map(() => ceiling ?? null)]];
}

export function Stack(props: StackProps): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(box);
  const [cursor, setCursor] = useState<{ at: number; x: number; y: number }>();
  const colors = ink.value;
  const content = JSON.stringify([props, props.step(0)]);
  // New props with the same content keep the plot, and so its cursor.
  useLayoutEffect(() => {
    if (!box.current || width === 0) return;
    const [options, data] = toPlot(props, colors);
    const follow = ({ cursor: { idx, left = -1, top = 0 }, over }: uPlot): void => {
      const { x, y } = over.getBoundingClientRect();
      setCursor(
        typeof idx === "number" && left >= 0 ? { at: idx, x: x + left, y: y + top } : undefined,
      );
    };
    const plot = new uPlot(
      { ...options, width, height, hooks: { setCursor: [follow] } },
      data,
      box.current,
    );
    return () => plot.destroy();
  }, [content, colors, width, height]);
  return (
    <div class="stack" role="img" aria-label={props.label}>
      <div ref={box} />
      {cursor && (
        <Tip x={cursor.x} y={cursor.y}>
          <strong>{props.step(cursor.at)}</strong>
          {props.series.toReversed().map(({ name, color, values }) => (
            <div key={name} class="row">
              <Swatch color={color} />
              <span class="grow">{name}</span>
              {number(values[cursor.at] ?? 0)}
            </div>
          ))}
        </Tip>
      )}
    </div>
  );
}
