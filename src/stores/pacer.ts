import QuickLRU from "quick-lru";

const MAX_COUNTERS = 1_000;

/** Near its limit, a leased rule is asked about this often, however many isolates want it. */
const SPACING_MS = 1_000 / 300;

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

  /** How long the caller must wait before it asks again. Zero or less while the counter is asked about seldom. */
  takeTurn(key: string, nowMs: number): number {
    const turnMs = Math.min(
      Math.max(this.#nextTurnsMs.get(key) ?? 0, nowMs - TOLERANCE_MS),
      nowMs + MAX_PAUSE_MS,
    );
    this.#nextTurnsMs.set(key, turnMs + SPACING_MS);
    return Math.round(turnMs - nowMs);
  }
}
