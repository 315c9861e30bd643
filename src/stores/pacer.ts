import QuickLRU from "quick-lru";

const MAX_COUNTERS = 1_000;

/** A rule has at most nine priorities, but each change of its limit gives them new values of `keep`. */
const MAX_QUEUES = 64;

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
  /** By counter, so that a crowd on one key holds no other back, and then by the `keep` of a priority. */
  readonly #nextTurnsMs = new QuickLRU<string, Map<number, number>>({ maxSize: MAX_COUNTERS });

  /**
   * How long the caller must wait before it asks again. Zero or less while the counter is asked about seldom.
   * A turn delays the caller's own priority and those below it, but none above.
   */
  takeTurn(key: string, keep: number, nowMs: number): number {
    const known = this.#nextTurnsMs.get(key);
    const turnsMs = known && known.size <= MAX_QUEUES ? known : new Map<number, number>();
    const turnMsOf = (each: number): number =>
      Math.min(Math.max(turnsMs.get(each) ?? 0, nowMs - TOLERANCE_MS), nowMs + MAX_PAUSE_MS);
    const turnMs = turnMsOf(keep);
    this.#nextTurnsMs.set(key, turnsMs.set(keep, turnMs));
    for (const each of turnsMs.keys()) if (each >= keep) turnsMs.set(each, turnMsOf(each) + SPACING_MS);
    return Math.round(turnMs - nowMs);
  }
}
