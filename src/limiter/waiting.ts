import { type Check, refuses } from "./check.ts";
import { SLOT_REFUSAL_MS } from "./counters/refusals.ts";
import { needsSlot } from "./hold.ts";
import type { Result } from "./result.ts";

/** Past this many requests waiting for room in one isolate, further ones are refused at once. */
const MAX_WAITING = 1_000;

/** A slot can be freed at any moment, so it is asked for soon, and then less often. */
const slotPollMs = (waitedMs: number): number =>
  Math.min(1_000, Math.max(SLOT_REFUSAL_MS, Math.ceil(waitedMs / 4)));

/** Keeps a leaky bucket from handing out a turn that lies further off than the caller will wait. */
export const within = (checks: readonly Check[], leftMs: number): Check[] =>
  checks.map((check) =>
    leftMs < (check.meter.maxWaitMs ?? 0)
      ? { ...check, meter: { ...check.meter, maxWaitMs: leftMs } }
      : check,
  );

/** Where refused requests wait for room. */
export class WaitingRoom {
  readonly #now: () => number;
  #wakingsMs: number[] = [];

  constructor(now: () => number) {
    this.#now = now;
  }

  /**
   * Takes a place, if the wait is within the caller's patience, or else that of every rule that refused.
   * Returns how long to sleep before trying again.
   */
  enter({ verdicts, reason }: Result, waitedMs: number, patienceMs: number | undefined): number | undefined {
    if (reason) return undefined;
    let leftMs = Number.POSITIVE_INFINITY;
    let roomMs = 0;
    let turnMs = 0;
    for (const verdict of verdicts) {
      if (!refuses(verdict)) continue;
      const { check, reading } = verdict;
      leftMs = Math.min(leftMs, (patienceMs ?? check.rule.waitMs) - waitedMs);
      if (!needsSlot(check)) roomMs = Math.max(roomMs, reading.waitMs);
      if (patienceMs !== undefined && check.meter.maxWaitMs !== undefined)
        turnMs = Math.max(turnMs, reading.resetMs);
    }
    if (leftMs <= 0 || Math.max(roomMs, turnMs) > leftMs) return undefined;
    const sleepMs = roomMs || Math.min(leftMs, slotPollMs(waitedMs));
    const nowMs = this.#now();
    this.#wakingsMs = this.#wakingsMs.filter((atMs) => atMs > nowMs);
    if (this.#wakingsMs.length >= MAX_WAITING) return undefined;
    this.#wakingsMs.push(nowMs + sleepMs);
    return sleepMs;
  }
}
