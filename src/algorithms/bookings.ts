import type { Algorithm, Leasing, Policy, State } from "./algorithm.ts";

/** Quota that is promised from a future time on. Only a bucket needs to know how long it stays usable. */
export type Booking = readonly [fromMs: number, amount: number, lifeMs: number];

/** The state at a booking's time, with the booking taken. */
export function afterBooking(
  algorithm: Algorithm,
  policy: Policy,
  state: State,
  [fromMs, amount, lifeMs]: Booking,
): State {
  const then = algorithm.advance(state, policy, fromMs);
  return (algorithm.leasing as Leasing<State>).book(then, policy, amount, lifeMs);
}

/** How a counter will stand after each of its bookings, if nothing else is charged. */
export class Forecast {
  readonly #algorithm: Algorithm;
  readonly #policy: Policy;
  /** The present state, then one for each booking. */
  readonly #states: State[];
  readonly #remaining: number[];

  constructor(algorithm: Algorithm, policy: Policy, state: State, bookings: readonly Booking[]) {
    this.#algorithm = algorithm;
    this.#policy = policy;
    this.#states = [state];
    for (const booking of bookings) this.#states.push(afterBooking(algorithm, policy, this.last, booking));
    this.#remaining = this.#states.map((each) => algorithm.remaining(each, policy));
  }

  get last(): State {
    return this.#states.at(-1) as State;
  }

  /** The largest cost that fits now and leaves room for every booking. */
  get remaining(): number {
    return Math.min(this.#remaining[0] as number, this.#leastAfter(0, this.#states[0] as State));
  }

  /** The first time at which `cost` fits and leaves room for every later booking. */
  fitsAtMs(cost: number): number {
    for (let index = 0; ; index++) {
      const state = this.#states[index] as State;
      const next = this.#states[index + 1];
      if (next && this.#leastAfter(index, state, cost) < cost) continue;
      const atMs = state.atMs + this.#algorithm.waitMs(state, this.#policy, cost);
      if (!next) return atMs;
      const then = atMs < next.atMs && this.#algorithm.advance(state, this.#policy, atMs);
      if (then && this.#leastAfter(index, then, cost) >= cost) return atMs;
    }
  }

  /** The least that remains while a charge to `state` would count. The search ends once it is under `floor`. */
  #leastAfter(index: number, state: State, floor = 0): number {
    const untilMs = (this.#algorithm.leasing as Leasing<State>).countsUntilMs(state, this.#policy);
    let least = Number.POSITIVE_INFINITY;
    for (let next = index + 1; least >= floor && (this.#states[next]?.atMs ?? untilMs) < untilMs; next++)
      least = Math.min(least, this.#remaining[next] as number);
    return least;
  }
}
