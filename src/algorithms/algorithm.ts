export type AlgorithmName =
  | "sliding-window"
  | "sliding-log"
  | "strict-window"
  | "fixed-window"
  | "token-bucket"
  | "leaky-bucket"
  | "concurrency";

/** Periods that begin at midnight in a time zone: each day, or each month on `billingDay`. */
export interface Calendar {
  readonly timeZone: string;
  readonly billingDay?: number;
}

/** What an algorithm enforces. Plain data: it travels to the store with each call. */
export interface Policy {
  readonly algorithm: AlgorithmName;
  readonly limit: number;
  readonly windowMs: number;
  /** Buckets: how much one holds. */
  readonly burst?: number;
  /** `token-bucket`: how long a cold key takes to reach the full rate. */
  readonly warmupMs?: number;
  /** `leaky-bucket`: the longest that a request may be held. */
  readonly maxWaitMs?: number;
  /** `fixed-window`: periods to use in place of windows aligned to the epoch. */
  readonly calendar?: Calendar;
  /** `sliding-window`: count exactly, by the time of each charge. For limits under `EXACT_BELOW_LIMIT`. */
  readonly keepsTimes?: boolean;
}

/** Every state knows the instant it describes. All the questions below are asked at that instant. */
export interface State {
  readonly atMs: number;
}

/** The arithmetic of one way to count. Times are whole milliseconds and costs whole units. */
export interface Algorithm<S extends State = State> {
  /** The state at `nowMs`, which is never before `state.atMs`. With no state, that of an unused key. */
  advance(state: S | undefined, policy: Policy, nowMs: number): S;
  /** The largest cost that fits. Negative when more than the limit has been charged. */
  remaining(state: S, policy: Policy): number;
  /** The shortest wait after which `cost` fits, 0 if it fits now. `cost` is within the capacity. */
  waitMs(state: S, policy: Policy, cost: number): number;
  /** The wait after which nothing charged so far counts. */
  resetMs(state: S, policy: Policy): number;
  /** How long the state must be stored. Undefined means until the reset. */
  retentionMs?(state: S, policy: Policy): number | undefined;
  /** Charges `cost`, whether or not it fits. */
  charge(state: S, policy: Policy, cost: number): S;
  /** Takes back as much of `amount` as still counts, from the charge that left this `stamp`. */
  refund(state: S, policy: Policy, amount: number, stamp: number): S;
  /** What identifies the latest charge to a refund, if not its time. */
  stamp?(state: S, policy: Policy): number;
  /** How long a request that is admitted now must be held, if at all. */
  delayMs?(state: S, policy: Policy): number;
  readonly leasing?: Leasing<S>;
}

/** How an algorithm lends quota that an isolate spends later, at times that the store never learns. */
export interface Leasing<S extends State> {
  /** For how long something lent now may be spent. */
  lifeMs(state: S, policy: Policy): number;
  /** The largest block that it will lend now, if it has a bound of its own. */
  room?(state: S, policy: Policy): number;
  lend(state: S, policy: Policy, amount: number, lifeMs: number): [state: S, stamp: number];
  /** Ends a lease of `amount`, of which `unused` was not spent. */
  end(state: S, policy: Policy, amount: number, unused: number, stamp: number): S;
  /** Takes a scheduled block, which can be spent from now on for `lifeMs`. */
  book(state: S, policy: Policy, amount: number, lifeMs: number): S;
  /** The time from which a charge made now can no longer affect what remains. */
  countsUntilMs(state: S, policy: Policy): number;
  /** When the present window ends. A bucket has none. */
  windowEndMs?(state: S, policy: Policy): number;
}

/**
 * Stores cap waits, reset times and expiries at 50 years. A bucket's debt can take 10^24 ms to repay,
 * which no header, alarm or expiry can hold.
 */
export const LONGEST_WAIT_MS = 50 * 365 * 86_400_000;

/** A block is sized to last for the horizon, and dies a little after. */
export const LEASE_HORIZON_MS = 3_000;
export const LEASE_LIFE_MS = 5_000;

/** The largest cost that can ever pass. */
export const capacity = (policy: Policy): number => policy.burst ?? policy.limit;

/** Whether a charge is a slot, to be given back when the work is done. */
export const holdsSlots = (policy: Policy): boolean => policy.algorithm === "concurrency";

export const LEASES_PER_CAPACITY = 32;

/** A smaller block would save fewer calls than it strands quota. */
export const SMALLEST_LEASE = 4;

/** The block that an isolate is sure enough to spend: its expected demand, less a standard deviation. */
export function usefulLease(policy: Policy, wanted: number, lifeMs: number): number {
  const expected = (wanted * lifeMs) / LEASE_HORIZON_MS;
  const size = Math.floor(
    Math.min(wanted, expected - Math.sqrt(expected), capacity(policy) / LEASES_PER_CAPACITY),
  );
  return size < SMALLEST_LEASE ? 0 : size;
}
