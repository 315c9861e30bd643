import { addSample, type Pool } from "../algorithms/adaptive.ts";
import { Counter, type Records } from "./counter.ts";
import { counterKey, type Operation, type PoolOperation, type Reading, readingOf } from "./store.ts";
import { type CounterItem, StoredTicket } from "./tickets.ts";

/** How long what was learnt about an origin outlasts its traffic. */
const POOL_LIFE_MS = 3_600_000;

/** Carries out one operation, for every store that runs in TypeScript. */
export function applyOperation(records: Records, operation: Operation, nowMs: number): Reading[] {
  if (operation.kind === "pool") return [addToPool(records, operation, nowMs)];
  const { kind, subject, items, ticket } = operation;
  const stored = ticket && new StoredTicket(records, subject, ticket, nowMs);
  const counters = items.map(({ meter, cost, stamp = 0, block, resets = 0 }) => ({
    counter: new Counter(records, subject, meter, nowMs),
    cost,
    stamp,
    block,
    resets,
  }));
  switch (kind) {
    case "charge":
      return (ticket?.idempotent && stored?.repeat(counters)) || chargeAll(counters, stored);
    case "peek":
      return counters.map(({ counter, cost }) => counter.read(counter.waitMs(cost)));
    case "reset":
      return counters.map(({ counter }) => counter.reset());
    case "return":
      return counters.map(({ counter, cost, stamp, block = 0, resets }) =>
        counter.endLease(block, cost, stamp, resets),
      );
    case "report":
      return counters.map(({ counter, cost }) => counter.report(cost));
    case "refund":
      return (
        stored?.amend(kind, counters) ??
        counters.map(({ counter, cost, stamp }) => counter.refund(cost, stamp))
      );
    case "settle":
    case "renew":
      return stored?.amend(kind, counters) ?? counters.map(({ counter }) => counter.readClosed());
  }
}

function addToPool(records: Records, operation: PoolOperation, nowMs: number): Reading {
  const key = counterKey(operation.subject, operation);
  const state = addSample(records.get(key) as Pool | undefined, operation.sample, nowMs);
  records.set(key, state, nowMs + POOL_LIFE_MS);
  return readingOf(0, { state });
}

function chargeAll(
  counters: readonly (CounterItem & { block?: number })[],
  stored: StoredTicket | undefined,
): Reading[] {
  const waitsMs = counters.map(({ counter, cost }) => counter.waitMs(cost));
  const admitted = counters.every(({ counter }, index) => waitsMs[index] === 0 || counter.meter.shadow);
  const readings = counters.map(({ counter, cost, block }, index) => {
    const charged = admitted && waitsMs[index] === 0;
    const reading = charged ? counter.charge(cost) : counter.read(waitsMs[index]);
    return block === undefined ? reading : counter.lend(reading, block, charged);
  });
  if (admitted) stored?.open(counters, readings);
  return readings;
}
