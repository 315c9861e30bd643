import { capacity } from "../../algorithms/algorithm.ts";
import { largestLoss } from "../../algorithms/loans.ts";
import { Counter, type Records } from "../counter.ts";
import { counterKey, itemsOf, type Meter, type Operation } from "../store.ts";

/** Any counter of one meter may have spent `units` more than its record says, and that would count for so long. */
export interface Ceiling {
  readonly units: number;
  readonly countsForMs: number;
}

/** A ceiling that an unclean stop has left. Every counter of its meter is taken to have spent it at `atMs`. */
export interface Debt {
  readonly units: number;
  readonly atMs: number;
  readonly untilMs: number;
}

/** By meter id. */
export type Ceilings = Readonly<Record<string, Ceiling>>;
export type Debts = Readonly<Record<string, Debt>>;

/** Enough for a few loans. It bounds what a stop can cost a large limit, or hide from one that is lowered with it. */
const MAX_CEILING_UNITS = 64;

/** A bucket holds a debt for one window, and must then refill from beyond empty. */
export const ceilingFor = (meter: Meter): Ceiling => ({
  units: Math.min(largestLoss(meter), MAX_CEILING_UNITS),
  countsForMs: Math.ceil(meter.windowMs * (meter.burst ? 1 + (2 * capacity(meter)) / meter.limit : 2)),
});

export const debtsFrom = (ceilings: Ceilings, atMs: number): Debts =>
  Object.fromEntries(
    Object.entries(ceilings).map(([id, { units, countsForMs }]) => [
      id,
      { units, atMs, untilMs: atMs + countsForMs },
    ]),
  );

/** One debt for each meter, which covers both. Those that have aged out are left out. */
export function mergeDebts(some: Debts, others: Debts, nowMs: number): Debts {
  const merged: Record<string, Debt> = {};
  for (const [id, debt] of [...Object.entries(some), ...Object.entries(others)]) {
    if (debt.untilMs <= nowMs) continue;
    const { units, atMs, untilMs } = merged[id] ?? debt;
    merged[id] = {
      units: Math.max(units, debt.units),
      atMs: Math.max(atMs, debt.atMs),
      untilMs: Math.max(untilMs, debt.untilMs),
    };
  }
  return merged;
}

/** Charges each counter its debt, the first time that it is used. The note of that moves with it to other objects. */
export function collectDebts(
  records: Records,
  debts: Debts,
  operations: readonly Operation[],
  nowMs: number,
): void {
  for (const operation of operations) {
    for (const { meter } of itemsOf(operation)) {
      const debt = debts[meter.id];
      if (!debt || debt.untilMs <= nowMs) continue;
      const key = `${counterKey(operation.subject, meter)} paid`;
      const [paid = 0, untilMs = 0] =
        (records.get(key) as [units: number, untilMs: number] | undefined) ?? [];
      // The deploy that stopped the object may also have lowered the limit, and the whole debt could then lock everyone out.
      const units = Math.min(debt.units, largestLoss(meter));
      const owed = units - (untilMs > nowMs ? paid : 0);
      if (owed <= 0) continue;
      new Counter(records, operation.subject, meter, Math.min(debt.atMs, nowMs)).chargeUnrecorded(owed);
      records.set(key, [units, debt.untilMs], debt.untilMs);
    }
  }
}
