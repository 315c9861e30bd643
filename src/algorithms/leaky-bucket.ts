import { type Algorithm, capacity, type Policy, type State } from "./algorithm.ts";

interface Queue extends State {
  /** Queued cost × `windowMs`. In this unit `limit` drains each millisecond, so the arithmetic is whole. */
  readonly backlog: number;
}

const drainMs = (backlog: number, policy: Policy): number => Math.max(0, Math.ceil(backlog / policy.limit));

const longestBacklog = (policy: Policy): number =>
  (policy.maxWaitMs ?? Number.POSITIVE_INFINITY) * policy.limit;

/** Distant times share one stamp. Their refunds upset no order, since no request is held for that long. */
const toStamp = (timeMs: number): number => Math.min(timeMs, Number.MAX_SAFE_INTEGER);

const emptyAtMs = (state: Queue, policy: Policy): number =>
  toStamp(state.atMs + drainMs(state.backlog, policy));

/** A queue that lets out `limit` in each window, evenly. It holds `burst`, counting the one now leaving. */
export const leakyBucket: Algorithm<Queue> = {
  advance: (state, policy, nowMs) => ({
    atMs: nowMs,
    backlog: state ? Math.max(0, state.backlog - (nowMs - state.atMs) * policy.limit) : 0,
  }),

  remaining: ({ backlog }, policy) =>
    backlog > longestBacklog(policy) ? 0 : capacity(policy) - Math.ceil(backlog / policy.windowMs),

  waitMs({ backlog }, policy, cost) {
    const allowed = Math.min((capacity(policy) - cost) * policy.windowMs, longestBacklog(policy));
    return drainMs(backlog - allowed, policy);
  },

  resetMs: (state, policy) => drainMs(state.backlog, policy),

  delayMs: (state, policy) => drainMs(state.backlog, policy),

  charge: ({ atMs, backlog }, policy, cost) => ({ atMs, backlog: backlog + cost * policy.windowMs }),

  // Only the last place can be given up: those behind any other already have their times.
  refund: (state, policy, amount, stamp) =>
    toStamp(stamp) === emptyAtMs(state, policy)
      ? { atMs: state.atMs, backlog: Math.max(0, state.backlog - amount * policy.windowMs) }
      : state,

  stamp: emptyAtMs,
};
