import { type Algorithm, LEASE_LIFE_MS, type Policy, type State } from "./algorithm.ts";

/** Lets a window lend quota. A lease is an ordinary charge, and dies with the window that it was charged to. */
export function withWindowLeases<S extends State>(
  window: Algorithm<S>,
  leftInWindowMs: (state: S, policy: Policy) => number,
): Algorithm<S> {
  return {
    ...window,
    leasing: {
      lifeMs: (state, policy) => Math.min(LEASE_LIFE_MS, leftInWindowMs(state, policy)),
      lend: (state, policy, amount) => [
        window.charge(state, policy, amount),
        window.stamp?.(state, policy) ?? state.atMs,
      ],
      end: (state, policy, _amount, unused, stamp) => window.refund(state, policy, unused, stamp),
      book: (state, policy, amount) => window.charge(state, policy, amount),
      countsUntilMs: (state, policy) => state.atMs + window.resetMs(window.charge(state, policy, 1), policy),
      windowEndMs: (state, policy) => state.atMs + leftInWindowMs(state, policy),
    },
  };
}
