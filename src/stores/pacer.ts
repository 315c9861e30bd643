import QuickLRU from "quick-lru";
import { counterKey, type Item, itemsOf, type Operation, type Reading } from "./store.ts";

const MAX_COUNTERS = 1_000;

/** Near its limit, a leased rule is asked about this often, however many isolates want it. */
const SPACING_MS = 4;

/** A short run of calls is not paced at all, so a rule with modest traffic acts as an exact one. */
const TOLERANCE_MS = 400;

const MAX_PAUSE_MS = 10_000;

/**
 * Near a limit blocks are small, and every isolate would ask again at once, which is more than one
 * object can answer. So each is given its own time to come back, and refuses by itself until then.
 */
export class Pacer {
  /** By counter, so that a crowd on one key holds no other back. */
  readonly #nextTurnsMs = new QuickLRU<string, number>({ maxSize: MAX_COUNTERS });

  pace(operations: readonly Operation[], results: Reading[][], nowMs: number): Reading[][] {
    // A call comes from one isolate, so it takes one turn however many of its operations share a counter.
    const pausesMs = new Map<string, number>();
    operations.forEach((operation, position) => {
      const readings = results[position] as Reading[];
      readings.forEach((reading, index) => {
        if (!reading.lease?.scarce) return;
        const key = counterKey(operation.subject, (itemsOf(operation)[index] as Item).meter);
        const pauseMs = pausesMs.get(key) ?? this.takeTurn(key, nowMs);
        pausesMs.set(key, pauseMs);
        if (pauseMs > 0) readings[index] = { ...reading, lease: { ...reading.lease, pauseMs } };
      });
    });
    return results;
  }

  /** How long the caller must wait before it asks again. Zero or less while the counter is asked about seldom. */
  takeTurn(key: string, nowMs: number): number {
    const turnMs = Math.min(
      Math.max(this.#nextTurnsMs.get(key) ?? 0, nowMs - TOLERANCE_MS),
      nowMs + MAX_PAUSE_MS,
    );
    this.#nextTurnsMs.set(key, turnMs + SPACING_MS);
    return turnMs - nowMs;
  }
}
