import { capacity } from "../../algorithms/algorithm.ts";
import { ExpiringMap } from "../../stores/expiring-map.ts";
import { applyOperation } from "../../stores/ledger.ts";
import {
  type CounterOperation,
  canNeverFit,
  type Meter,
  NEVER_MS,
  type Reading,
  readingOf,
  type Ticket,
} from "../../stores/store.ts";
import type { StoreFailure } from "../breaker.ts";
import type { Check, Reason, Verdict } from "../check.ts";

/** Nobody knows when a store will be back, so this wait is a hint. */
export const RETRY_HINT_MS = 5_000;

/** Below this, a limit is too small to be counted roughly: each isolate's share would add too much to it. */
const SMALLEST_ROUGH_LIMIT = 32;

const unavailable = (check: Check, reason: Reason): Verdict => ({
  check,
  reading: readingOf(RETRY_HINT_MS, { outcome: "unavailable" }),
  source: "policy",
  reason,
});

/** Decides for one counter while its store gives no answer. */
export class Fallback {
  readonly #share: number;
  readonly #now: () => number;
  /** The local count and its receipts. There are none until the store first fails. */
  #records: ExpiringMap | undefined;
  /** What the store last said was left, until a local count has started from it. */
  #remaining: number | undefined;
  #heardAtMs = 0;

  constructor(share: number, now: () => number) {
    this.#share = share;
    this.#now = now;
  }

  learn({ remaining }: Reading): void {
    this.#remaining = remaining;
    this.#heardAtMs = this.#now();
  }

  decide(kind: "charge" | "peek", check: Check, failure: StoreFailure, ticket?: Ticket): Verdict {
    const { rule, meter, cost } = check;
    if (canNeverFit(meter, cost)) return { check, reading: readingOf(NEVER_MS), source: "policy" };
    if (meter.shadow || rule.onStoreError === "allow")
      return { check, reading: readingOf(0, { remaining: capacity(meter) }), source: "policy" };
    if (rule.onStoreError === "deny") return unavailable(check, "store-unavailable");
    // Anyone can cause an overload, so it must not be a way to a count in each isolate.
    if (failure.overloaded && !(rule.isFloodGuard && meter.limit >= SMALLEST_ROUGH_LIMIT))
      return unavailable(check, "store-overloaded");
    this.#startFromBalance(check);
    return { check, reading: this.#apply(kind, check, this.#now(), ticket), source: "local-count" };
  }

  /** Changes a charge that may have been counted here. False if it was not. */
  amend(kind: CounterOperation["kind"], check: Check, ticket?: Ticket): boolean {
    return this.#records !== undefined && this.#apply(kind, check, this.#now(), ticket).outcome !== "closed";
  }

  #apply(
    kind: CounterOperation["kind"],
    check: Check,
    atMs: number,
    ticket?: Ticket,
    cost = check.cost,
  ): Reading {
    this.#records ??= new ExpiringMap(this.#now);
    const items = [{ meter: this.#localMeter(check), cost, stamp: check.stamp }];
    return applyOperation(this.#records, { kind, subject: "", items, ticket }, atMs)[0] as Reading;
  }

  /** The share is never less than one request's cost, or a small limit would turn `local` into `deny`. */
  #localMeter({ meter, cost }: Check): Meter {
    const holds = Math.max(cost, Math.ceil(capacity(meter) * this.#share));
    const scaled = meter.burst
      ? { limit: Math.ceil(meter.limit * this.#share), burst: holds }
      : { limit: holds };
    return { ...meter, ...scaled, keep: Math.min(holds - cost, Math.floor((meter.keep ?? 0) * this.#share)) };
  }

  /**
   * Lowers the local allowance to what the store last said was left. It does so as of that time, so that
   * an old balance has faded as the true count has.
   */
  #startFromBalance(check: Check): void {
    if (this.#remaining === undefined) return;
    const excess = this.#apply("peek", check, this.#heardAtMs, undefined, 0).remaining - this.#remaining;
    this.#apply("charge", check, this.#heardAtMs, undefined, Math.max(0, excess));
    this.#remaining = undefined;
  }
}
