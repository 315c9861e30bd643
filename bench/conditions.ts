export const OVERLOAD_MODELS = ["throw", "queue"] as const;
export type OverloadModel = (typeof OVERLOAD_MODELS)[number];

/** What production does to a store, and a local run does not. */
export interface Conditions {
  readonly roundTripMs?: number;
  /** An object's capacity. Without it, or at 0, there is no ceiling. */
  readonly callsPerSecond?: number;
  /** Its capacity for calls that write nothing. By default the same. */
  readonly readOnlyCallsPerSecond?: number;
  /** Past its capacity an object throws at once, which is the default, or queues for 5 s and then throws. */
  readonly overload?: OverloadModel;
  /** The share of calls that are carried out but never answered. */
  readonly lostReplies?: number;
  /** The share of calls after which the object is evicted, with its writes confirmed and its reply unsent. */
  readonly evictions?: number;
}

const LONGEST_QUEUE_MS = 5_000;

/** Sums of fractions of a millisecond are not exact. */
const ROUNDING_MS = 1e-6;

/** There is only one, since a flood would spend most of its time on stack traces. */
const OVERLOADED = Object.assign(new Error("Overloaded"), { overloaded: true });

interface Waiter {
  readonly sinceMs: number;
  readonly costMs: number;
  resolve(): void;
  reject(error: Error): void;
}

const readCostMs = ({ callsPerSecond = 0, readOnlyCallsPerSecond = callsPerSecond }: Conditions): number =>
  1_000 / readOnlyCallsPerSecond;

/** One object's capacity. Each call takes some of the object's time, and a second has only 1,000 ms. */
export class Ceiling {
  readonly #lastSecond: { atMs: number; costMs: number }[] = [];
  #lastSecondCostMs = 0;
  readonly #queue: Waiter[] = [];
  #freeAtMs = 0;
  #isServing = false;
  readonly #timerNow: () => number;

  /** The queue waits on timers, so its clock must move with them even where a test holds `Date.now` still. */
  constructor(timerNow: () => number) {
    this.#timerNow = timerNow;
  }

  /** Resolves when the call may run. Rejects with `.overloaded` if it may not. */
  admit(conditions: Conditions): Promise<void> {
    if (!conditions.callsPerSecond) return Promise.resolve();
    const costMs = readCostMs(conditions);
    if (conditions.overload === "queue") {
      return new Promise((resolve, reject) => {
        this.#queue.push({ sinceMs: this.#timerNow(), costMs, resolve, reject });
        if (!this.#isServing) this.#serve();
      });
    }
    while (this.#lastSecond[0] && this.#lastSecond[0].atMs <= Date.now() - 1_000) {
      this.#lastSecondCostMs -= this.#lastSecond[0].costMs;
      this.#lastSecond.shift();
    }
    if (this.#lastSecondCostMs + costMs > 1_000 + ROUNDING_MS) return Promise.reject(OVERLOADED);
    this.#record(costMs);
    return Promise.resolve();
  }

  /** A call is admitted at the cost of a read. One that turns out to write pays the rest here. */
  chargeWrite(conditions: Conditions): void {
    if (!conditions.callsPerSecond) return;
    const costMs = 1_000 / conditions.callsPerSecond - readCostMs(conditions);
    if (conditions.overload === "queue") this.#freeAtMs += costMs;
    else this.#record(costMs);
  }

  #record(costMs: number): void {
    this.#lastSecond.push({ atMs: Date.now(), costMs });
    this.#lastSecondCostMs += costMs;
  }

  #serve(): void {
    const nowMs = this.#timerNow();
    for (let next = this.#queue[0]; next; next = this.#queue[0]) {
      // A real timer may fire late, which must not cost a waiting call its turn.
      const startMs = Math.max(this.#freeAtMs, next.sinceMs);
      if (nowMs - next.sinceMs >= LONGEST_QUEUE_MS) {
        next.reject(OVERLOADED);
      } else if (startMs < nowMs + 1) {
        this.#freeAtMs = startMs + next.costMs;
        next.resolve();
      } else {
        const wakeAtMs = Math.min(Math.floor(startMs), next.sinceMs + LONGEST_QUEUE_MS);
        this.#isServing = true;
        setTimeout(() => this.#serve(), wakeAtMs - nowMs);
        return;
      }
      this.#queue.shift();
    }
    this.#isServing = false;
  }
}
