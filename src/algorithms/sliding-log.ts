import type { Algorithm, State } from "./algorithm.ts";

/** A log is stored whole at each admission, so its length is capped through its limit. */
export const MAX_LOG_LIMIT = 10_000;

export type Entry = readonly [atMs: number, cost: number];

export interface Log extends State {
  /** The sum of the entries' costs. */
  readonly used: number;
  /** Oldest first, one for each millisecond in which something was admitted. */
  readonly entries: readonly Entry[];
}

/** Debts can take a sum past 2^53, where it rounds, so what is left is added up again and never subtracted. */
export const totalCost = (entries: readonly Entry[]): number =>
  entries.reduce((sum, entry) => sum + entry[1], 0);

/** Remembers each admission for one window, so no span of that length holds more than the limit. */
export const slidingLog: Algorithm<Log> = {
  advance(state, policy, nowMs) {
    if (!state) return { atMs: nowMs, used: 0, entries: [] };
    const firstLive = state.entries.findIndex(([atMs]) => atMs + policy.windowMs > nowMs);
    if (firstLive === 0) return { atMs: nowMs, used: state.used, entries: state.entries };
    const entries = firstLive < 0 ? [] : state.entries.slice(firstLive);
    return { atMs: nowMs, used: totalCost(entries), entries };
  },

  remaining: (state, policy) => policy.limit - state.used,

  waitMs(state, policy, cost) {
    let room = policy.limit - cost;
    if (state.used <= room) return 0;
    // The newest entries that leave room for the cost may stay. The one before them must expire.
    for (let index = state.entries.length - 1; index >= 0; index--) {
      const entry = state.entries[index] as Entry;
      room -= entry[1];
      if (room < 0) return entry[0] + policy.windowMs - state.atMs;
    }
    return 0;
  },

  resetMs(state, policy) {
    const newest = state.entries.at(-1);
    return newest ? newest[0] + policy.windowMs - state.atMs : 0;
  },

  charge({ atMs, used, entries }, _policy, cost) {
    const newest = entries.at(-1);
    // Only debts can fill the log. Its newest entry then moves up to now, which errs towards refusal.
    const joins = newest && (newest[0] === atMs || entries.length >= MAX_LOG_LIMIT);
    return {
      atMs,
      used: used + cost,
      entries: joins ? entries.with(-1, [atMs, newest[1] + cost]) : [...entries, [atMs, cost]],
    };
  },

  refund(state, _policy, amount, stamp) {
    const index = state.entries.findLastIndex(([atMs]) => atMs === stamp);
    const entry = state.entries[index];
    if (!entry) return state;
    const kept = Math.max(0, entry[1] - amount);
    const entries =
      kept > 0 ? state.entries.with(index, [entry[0], kept]) : state.entries.toSpliced(index, 1);
    return { atMs: state.atMs, used: totalCost(entries), entries };
  },
};
