import type { State } from "../../algorithms/algorithm.ts";
import { algorithms } from "../../algorithms/index.ts";
import type { Loan, Repayment } from "../../algorithms/loans.ts";
import type { Meter, Reading } from "../../stores/store.ts";

/** A loan as an isolate spends it. It does no I/O. */
export class HeldLoan {
  readonly meter: Meter;
  left: number;
  readonly #loan: Loan;
  /** Identifies a charge at the time of the loan to a refund. */
  readonly #stamp: number;
  /** The store made the loan between these two times. Each estimate below takes the one that errs towards refusal. */
  readonly #askedAtMs: number;
  readonly #answeredAtMs: number;
  #expiresAtMs: number;
  /** The counter as it would be if each request had been charged as it came. */
  #state: State;
  #recent = 0;
  #recentAtMs = 0;

  constructor(meter: Meter, loan: Loan, stamp: number, askedAtMs: number, answeredAtMs: number) {
    this.meter = meter;
    this.left = loan.amount;
    this.#loan = loan;
    this.#stamp = stamp;
    this.#askedAtMs = askedAtMs;
    this.#answeredAtMs = answeredAtMs;
    this.#expiresAtMs = askedAtMs + loan.lifeMs;
    this.#state = loan.state;
  }

  covers(cost: number, nowMs: number): boolean {
    return this.left >= Math.max(1, cost) && nowMs < this.#expiresAtMs;
  }

  spend(cost: number, nowMs: number): Reading {
    const { meter } = this;
    const algorithm = algorithms[meter.algorithm];
    const atMs = Math.max(this.#state.atMs, this.#loan.state.atMs + nowMs - this.#answeredAtMs);
    const state = algorithm.charge(algorithm.advance(this.#state, meter, atMs), meter, cost);
    this.#state = state;
    this.left -= cost;
    if (meter.burst) {
      const hasRefilled = (nowMs - this.#recentAtMs) * meter.limit >= this.#recent * meter.windowMs;
      if (hasRefilled) [this.#recent, this.#recentAtMs] = [0, nowMs];
      this.#recent += cost;
    }
    return {
      outcome: "admitted",
      waitMs: 0,
      remaining: Math.max(0, algorithm.remaining(state, meter) - (meter.keep ?? 0)),
      resetMs: algorithm.resetMs(state, meter),
      stamp: this.#stamp,
      delayMs: 0,
    };
  }

  giveBack(cost: number): void {
    const algorithm = algorithms[this.meter.algorithm];
    const stamp = algorithm.stamp?.(this.#state, this.meter) ?? this.#state.atMs;
    this.#state = algorithm.refund(this.#state, this.meter, cost, stamp);
    this.left += cost;
    this.#recent = Math.min(this.#recent, this.#loan.amount - this.left);
  }

  /** Takes in a later balance from the store, which counts all of this loan as spent. */
  lowerTo(remaining: number): void {
    const { meter } = this;
    const algorithm = algorithms[meter.algorithm];
    const unknown = algorithm.remaining(this.#state, meter) - (meter.keep ?? 0) - this.left - remaining;
    if (unknown > 0) this.#state = algorithm.charge(this.#state, meter, unknown);
  }

  expire(): void {
    this.#expiresAtMs = 0;
  }

  get repayment(): Repayment {
    const { amount, stamp, lentId, state } = this.#loan;
    const recentAtMs = state.atMs + Math.max(0, this.#recentAtMs - this.#askedAtMs);
    return {
      amount,
      stamp,
      lentId,
      lentAtMs: state.atMs,
      unused: this.left,
      recent: this.#recent,
      recentAtMs,
    };
  }
}
