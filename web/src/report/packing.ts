// Stacks runs, so that their height at each time is the amount then in use.

import type { SimulatedRun } from "../api/types";
import { sum } from "../ui/format";

/** A run lies in several pieces if no free stretch held it whole. */
export interface Piece {
  run: SimulatedRun;
  low: number;
  high: number;
}

const ROUNDING = 1e-6;

/** `runs` are by start. */
export function pack(runs: SimulatedRun[], capacity: number): Piece[] {
  const pieces: Piece[] = [];
  let active: Piece[] = [];
  for (const run of runs) {
    active = active.filter((piece) => piece.run.endSeconds > run.startSeconds);
    active.sort((a, b) => a.low - b.low);
    const top = Math.max(capacity, sum(active, ({ low, high }) => high - low) + run.amount);
    const free = [...active, { low: top }]
      .map(({ low }, at) => ({ low: active[at - 1]?.high ?? 0, high: low }))
      .filter(({ low, high }) => high - low > ROUNDING);
    const whole = free.find(({ low, high }) => high - low >= run.amount - ROUNDING);
    let left = run.amount;
    for (const { low, high } of whole ? [whole] : free) {
      if (left < ROUNDING) break;
      const piece = { run, low, high: Math.min(high, low + left) };
      left -= piece.high - low;
      active.push(piece);
      pieces.push(piece);
    }
  }
  return pieces;
}
