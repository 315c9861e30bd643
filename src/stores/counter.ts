import { LONGEST_WAIT_MS, type State, usefulLease } from "../algorithms/algorithm.ts";
import { algorithms } from "../algorithms/index.ts";
import {
  canNeverFit,
  counterKey,
  LEASE_SHARE,
  type Meter,
  NEVER_MS,
  outcomeAfter,
  type Reading,
  resetKey,
  TICKET_LIFE_MS,
} from "./store.ts";

/** Where a store keeps its values. One may be dropped at any time from `expiresAtMs` on. */
export interface Records {
  get(key: string): unknown;
  set(key: string, value: unknown, expiresAtMs: number): void;
  /** One meter's counters by subject alone, where they are kept apart. Sparing the joined key speeds a replay by a tenth. */
  of?(meter: Meter): Records;
}

/** One subject's count under one meter, at one instant. Each change is written through to the records. */
export class Counter {
  readonly meter: Meter;
  readonly #records: Records;
  readonly #subject: string;
  readonly #states: Records;
  readonly #key: string;
  readonly #nowMs: number;
  #state: State;

  constructor(records: Records, subject: string, meter: Meter, nowMs: number) {
    this.meter = meter;
    this.#records = records;
    this.#subject = subject;
    this.#states = records.of?.(meter) ?? records;
    this.#key = records.of ? subject : counterKey(subject, meter);
    this.#nowMs = nowMs;
    const stored = this.#states.get(this.#key) as State | undefined;
    // A counter's time never runs backwards: that would credit the same interval twice.
    this.#state = algorithms[meter.algorithm].advance(stored, meter, Math.max(nowMs, stored?.atMs ?? 0));
  }

  waitMs(cost: number): number {
    if (canNeverFit(this.meter, cost)) return NEVER_MS;
    const needed = cost + (this.meter.keep ?? 0);
    return this.#fromNowMs(algorithms[this.meter.algorithm].waitMs(this.#state, this.meter, needed));
  }

  read(waitMs = 0, delayMs = 0): Reading {
    const { meter } = this;
    const algorithm = algorithms[meter.algorithm];
    return {
      outcome: outcomeAfter(waitMs),
      waitMs,
      remaining: Math.max(0, algorithm.remaining(this.#state, meter) - (meter.keep ?? 0)),
      resetMs: this.#fromNowMs(algorithm.resetMs(this.#state, meter)),
      stamp: algorithm.stamp?.(this.#state, meter) ?? this.#state.atMs,
      delayMs,
    };
  }

  readClosed(): Reading {
    return { ...this.read(NEVER_MS), outcome: "closed" };
  }

  charge(cost: number): Reading {
    if (cost === 0) return this.read();
    const algorithm = algorithms[this.meter.algorithm];
    const delayMs = this.#fromNowMs(algorithm.delayMs?.(this.#state, this.meter) ?? 0);
    return this.#save(algorithm.charge(this.#state, this.meter, cost), delayMs);
  }

  refund(amount: number, stamp: number): Reading {
    if (amount === 0) return this.read();
    return this.#save(algorithms[this.meter.algorithm].refund(this.#state, this.meter, amount, stamp));
  }

  /** Adds a block to the answer to a charge. It is empty if the charge was not made, or the limit is near. */
  lend(answer: Reading, wanted: number, charged: boolean): Reading {
    const { meter } = this;
    const { leasing } = algorithms[meter.algorithm];
    if (!leasing) return answer;
    const lifeMs = leasing.lifeMs(this.#state, meter);
    const useful = Math.min(usefulLease(meter, wanted, lifeMs), leasing.room?.(this.#state, meter) ?? wanted);
    const affordable = Math.floor(answer.remaining / LEASE_SHARE);
    const amount = charged ? Math.min(useful, affordable) : 0;
    const lease = { amount, stamp: 0, resets: 0, lifeMs, scarce: answer.waitMs !== 0 || affordable < useful };
    if (amount === 0) return { ...answer, lease };
    const [state, stamp] = leasing.lend(this.#state, meter, amount);
    // The block is charged here but not yet spent, so the isolate that asked still counts it as remaining.
    return {
      ...this.#save(state),
      remaining: answer.remaining,
      lease: { ...lease, stamp, resets: this.resets ?? 0 },
    };
  }

  endLease(amount: number, unused: number, stamp: number, resets: number): Reading {
    if ((this.resets ?? resets) !== resets) return this.read();
    const state = algorithms[this.meter.algorithm].leasing?.end(
      this.#state,
      this.meter,
      amount,
      unused,
      stamp,
    );
    return state ? this.#save(state) : this.read();
  }

  /** Changes with each reset, so that no earlier charge is given back out of later ones. Kept for an hour. */
  get resets(): number | undefined {
    return this.#records.get(this.#resetKey) as number | undefined;
  }

  report(cost: number): Reading {
    return { ...this.charge(cost), state: this.#state };
  }

  reset(): Reading {
    this.#records.set(
      this.#resetKey,
      Math.max(this.#nowMs, (this.resets ?? 0) + 1),
      this.#nowMs + TICKET_LIFE_MS,
    );
    return this.#save(algorithms[this.meter.algorithm].advance(undefined, this.meter, this.#nowMs));
  }

  get #resetKey(): string {
    return resetKey(counterKey(this.#subject, this.meter));
  }

  #save(state: State, delayMs = 0): Reading {
    this.#state = state;
    const reading = this.read(0, delayMs);
    const retentionMs = algorithms[this.meter.algorithm].retentionMs?.(state, this.meter);
    const lifeMs = retentionMs === undefined ? reading.resetMs : this.#fromNowMs(retentionMs);
    // A bucket that has filled up stays warm for the length of its warm-up.
    this.#states.set(this.#key, state, this.#nowMs + lifeMs + (this.meter.warmupMs ?? 0));
    return reading;
  }

  /** After the clock has stepped back, a wait also covers the time until it catches up with the state. */
  #fromNowMs(waitMs: number): number {
    return waitMs > 0 ? Math.min(waitMs + this.#state.atMs - this.#nowMs, LONGEST_WAIT_MS) : 0;
  }
}
