import { capacity, type Leasing, type Policy, type State } from "./algorithm.ts";

/** A key's loans together stay within one part in this many of its limit. So does what a restart can cost it. */
export const LOAN_SHARE = 8;

/** Below this limit, a loan would save few calls and strand much of it. */
export const SMALLEST_LIMIT_FOR_LOANS = 32;

/** Beyond this window a limit is a quota, which nobody wants to leave in an isolate until it ends. */
export const LONGEST_WINDOW_FOR_LOANS_MS = 3_600_000;

/** A small block of quota, already charged, that an isolate may keep until the window ends. */
export interface Loan {
  readonly amount: number;
  readonly stamp: number;
  readonly lifeMs: number;
  /** The `id` of the counter's `Lent`. */
  readonly lentId: number;
  /** The counter just before the loan, from which the isolate works out what truly remains. */
  readonly state: State;
}

/** What became of a loan. It is sent once, with the isolate's next call for the key. */
export interface Repayment extends Pick<Loan, "amount" | "stamp" | "lentId"> {
  readonly lentAtMs: number;
  readonly unused: number;
  /**
   * A bucket must know when tokens were spent. It comes to the same to charge `recent` at `recentAtMs`, when a
   * bucket with only this loan's spending was last full, and the rest when the loan was made.
   */
  readonly recent: number;
  readonly recentAtMs: number;
}

/**
 * The loans that have not been repaid. They are counted by the counter's own algorithm at `LOAN_SHARE` times their
 * size, so that they fade exactly as their charges do, and reach the limit when they are that share of it.
 */
export interface Lent {
  /** Changes with each reset, so that a loan from before one is not refunded out of later charges. */
  readonly id: number;
  readonly state: State;
}

export const largestLoss = (policy: Policy): number => Math.floor(capacity(policy) / LOAN_SHARE);

/** A bucket's windows do not end, so its loans last for the length of one. */
export const loanLifeMs = (leasing: Leasing<State>, state: State, policy: Policy): number =>
  (leasing.windowEndMs?.(state, policy) ?? state.atMs + policy.windowMs) - state.atMs;

/**
 * The largest loan when a key may have `room` more out. The rest is kept for the isolates that it may move to.
 * On real traces, any share from a third to a half spares about as many calls.
 */
export const largestLoan = (room: number): number => Math.ceil((2 * room) / 5);
