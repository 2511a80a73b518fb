// A node as a lane: a strip for each GPU, and one for work that has none.

import type { Booking } from "../../api/types";
import type { Bar, Lane } from "../../charts/lanes";
import { type Hold, type Host, shareOf, shortName } from "../../live/hosts";
import { MINUTE, roughDuration, sum, words } from "../../ui/format";
import type { Ink } from "../../ui/theme";
import { bookingName, nodeTone } from "../parts/labels";
import { type Gap, gapsFor, gapsOf, type Wish } from "./gaps";

export type Item = { host: Host; booking?: Booking; gap?: Gap };

export interface Look {
  now: number;
  ink: Ink;
  /** The height of a GPU's strip. */
  strip: number;
  color: (booking: Booking) => string;
  emphasis: (booking: Booking) => Bar<Item>["emphasis"];
  wish?: Wish;
}

const LEAST_HEIGHT = 18;

/** Runs of neighbouring numbers, each as its first and its length. */
function runsOf(devices: number[]): [number, number][] {
  const runs: [number, number][] = [];
  for (const device of devices.toSorted((a, b) => a - b)) {
    const last = runs.at(-1);
    if (last && last[0] + last[1] === device) last[1]++;
    else runs.push([device, 1]);
  }
  return runs;
}

/** A job's replicas on one node become one, unless they have fractions of GPUs. */
function joined(holds: Hold[]): Hold[] {
  const all: Hold[] = [];
  const isWhole = ({ seat }: Hold): boolean => seat.gpus > 0 && seat.gpus === seat.devices.length;
  for (const hold of holds) {
    const last = all.at(-1);
    if (last?.booking === hold.booking && isWhole(last) && isWhole(hold)) {
      const devices = [...last.seat.devices, ...hold.seat.devices];
      last.seat = { ...last.seat, devices, gpus: devices.length };
    } else {
      all.push({ ...hold });
    }
  }
  return all;
}

/** Work without a limit gives a reservation no time, so that is drawn from the present on. */
function period({ startTime, endTime, state }: Booking, now: number): { from: number; to: number } {
  const to = endTime ? Date.parse(endTime) : Infinity;
  return {
    from: startTime ? Date.parse(startTime) : now,
    to: state === "queued" ? to : Math.max(to, now),
  };
}

export function toLane(host: Host, look: Look): Lane<Item> {
  const { node, running, reserved } = host;
  const { now, ink } = look;
  const gpus = node.gpus.length;
  const strip = gpus > 0 ? Math.max(look.strip, Math.ceil(LEAST_HEIGHT / gpus)) : 0;
  const cpuOnly = ({ seat }: Hold): boolean => seat.devices.length === 0;
  const hasCpuWork = running.some(cpuOnly) || reserved.some(cpuOnly) || look.wish?.gpus === 0;
  const cpuHeight = gpus === 0 ? 8 * look.strip : hasCpuWork ? 2 * look.strip : 0;
  const ofCpus = (cpu: number): number => Math.min(cpu / (node.capacity.cpu || 1), 1) * cpuHeight;

  function barsOf(holds: Hold[], kind: "solid" | "hatched"): Bar<Item>[] {
    // How much of each strip is taken. The last is the CPUs'.
    const taken: number[] = [];
    const take = (at: number, height: number, room: number): number => {
      const top = Math.min(taken[at] ?? 0, room - height);
      taken[at] = top + height;
      return at * strip + top;
    };
    return joined(holds).flatMap(({ booking, seat }) => {
      const bar = {
        ...period(booking, now),
        item: { host, booking },
        color: look.color(booking),
        look: kind,
        label: bookingName(booking),
        emphasis: look.emphasis(booking),
      };
      if (seat.devices.length === 0) {
        const height = ofCpus(seat.cpu);
        return { ...bar, top: take(gpus, height, cpuHeight), height };
      }
      return runsOf(seat.devices).map(([first, length]) => {
        const height = strip * shareOf(seat);
        return { ...bar, top: take(first, height, strip), height: height * length };
      });
    });
  }

  function gapBars(): Bar<Item>[] {
    const { wish } = look;
    const bounded = ({ from, until }: Gap): boolean =>
      until < Infinity && (from === now || until - from > MINUTE);
    const gaps = wish ? gapsFor(wish, host, now) : gapsOf(host, now).filter(bounded);
    let left = wish?.gpus ?? Infinity;
    return gaps.flatMap((gap) => {
      const to = wish ? now + wish.ms : gap.until;
      const bar = {
        item: { host, gap },
        from: gap.from,
        to,
        color: ink.good,
        look: "dashed" as const,
        label: wish ? "Fits here" : `Free for ${roughDuration(to - gap.from)}`,
      };
      if (gap.devices.length === 0) {
        const taken = ofCpus(sum(running.filter(cpuOnly), ({ seat }) => seat.cpu));
        return { ...bar, top: gpus * strip + taken, height: cpuHeight - taken };
      }
      const devices = gap.devices.slice(0, left);
      left -= devices.length;
      return runsOf(devices).map(([first, length]) => ({
        ...bar,
        top: first * strip,
        height: length * strip,
      }));
    });
  }

  function foreignBars(): Bar<Item>[] {
    const devices = host.foreign.flatMap((share, device) => (share > 0 ? device : []));
    return runsOf(devices).map(([first, length]) => ({
      item: { host },
      from: -Infinity,
      to: Infinity,
      top: first * strip,
      height: length * strip,
      color: ink.other,
      look: "solid",
      label: "Other work",
    }));
  }

  return {
    name: shortName(node),
    height: gpus * strip + cpuHeight,
    trouble:
      node.state === "ready"
        ? undefined
        : { text: words(node.state), color: ink[nodeTone(node.state)] },
    bars: () => [
      ...foreignBars(),
      ...barsOf(reserved, "hatched"),
      ...barsOf(running, "solid"),
      ...gapBars(),
    ],
  };
}
