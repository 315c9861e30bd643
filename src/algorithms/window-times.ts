import type { Algorithm, Policy, State } from "./algorithm.ts";
import { type Entry, type Log, slidingLog, totalCost } from "./sliding-log.ts";

/** What was charged in the window that holds `atMs`, and in the one before. */
export interface Counts extends State {
  readonly previous: number;
  readonly current: number;
  /** When those counts were charged, oldest first. A write without `keepsTimes` drops them. */
  readonly times?: readonly Entry[];
}

/** More than any limit that keeps times, so only debts can fill a window. */
export const MAX_TIMES_PER_WINDOW = 32;

const windowStartMs = (timeMs: number, policy: Policy): number => timeMs - (timeMs % policy.windowMs);

const timesBetween = ({ times = [] }: Counts, firstMs: number, lastMs: number): Entry[] =>
  times.filter(([atMs]) => atMs >= firstMs && atMs <= lastMs);

/** Adds a cost at the end of one window's times. */
function withCost(times: readonly Entry[], atMs: number, cost: number): readonly Entry[] {
  const newest = times.at(-1);
  if (newest?.[0] === atMs) return times.with(-1, [atMs, newest[1] + cost]);
  if (times.length < MAX_TIMES_PER_WINDOW) return [...times, [atMs, cost]];
  // The oldest joins the next. For as long as that one counts, the key is over its limit either way.
  const [oldest, next, ...rest] = times as [Entry, Entry, ...Entry[]];
  return [[next[0], oldest[1] + next[1]], ...rest, [atMs, cost]];
}

/** Times that add up to one window's `count`. A cost with no time gets the latest that it could have had. */
function timesForCount(stored: Counts, policy: Policy, startMs: number, count: number): readonly Entry[] {
  if (count === 0) return [];
  const lastMs = Math.min(stored.atMs, startMs + policy.windowMs - 1);
  const times = timesBetween(stored, startMs, lastMs);
  const untimed = count - totalCost(times);
  // Some of these times were refunded, and nothing says which.
  if (untimed < 0) return [[lastMs, count]];
  return untimed > 0 ? withCost(times, lastMs, untimed) : times;
}

function logOf(state: Counts, policy: Policy): Log {
  const entries = timesBetween(state, state.atMs - policy.windowMs + 1, state.atMs);
  return { atMs: state.atMs, used: totalCost(entries), entries };
}

/**
 * Decides as a sliding log does, on the record of a sliding window. The counts stay true, so a policy
 * without `keepsTimes` can take the record over at any moment.
 */
export function withTimes(counters: Algorithm<Counts>): Algorithm<Counts> {
  return {
    advance(stored, policy, nowMs) {
      const counts = counters.advance(stored, policy, nowMs);
      if (!stored) return counts;
      const startMs = windowStartMs(nowMs, policy);
      const times = [
        ...timesForCount(stored, policy, startMs - policy.windowMs, counts.previous),
        ...timesForCount(stored, policy, startMs, counts.current),
      ];
      return { ...counts, times };
    },

    remaining: (state, policy) => slidingLog.remaining(logOf(state, policy), policy),

    waitMs: (state, policy, cost) => slidingLog.waitMs(logOf(state, policy), policy, cost),

    resetMs: (state, policy) => slidingLog.resetMs(logOf(state, policy), policy),

    charge(state, policy, cost) {
      const startMs = windowStartMs(state.atMs, policy);
      const current = withCost(timesBetween(state, startMs, state.atMs), state.atMs, cost);
      const times = [...timesBetween(state, 0, startMs - 1), ...current];
      return { ...counters.charge(state, policy, cost), times };
    },

    refund(state, policy, amount, stamp) {
      // A cost only ever moves to a later time in its own window.
      const { times = [] } = state;
      const index = times.findIndex(([atMs]) => atMs >= stamp);
      const entry = times[index];
      if (!entry || windowStartMs(entry[0], policy) > stamp) return state;
      const [atMs, cost] = entry;
      return {
        ...counters.refund(state, policy, Math.min(amount, cost), stamp),
        times: amount < cost ? times.with(index, [atMs, cost - amount]) : times.toSpliced(index, 1),
      };
    },
  };
}
