import { EMPTY_SAMPLE, type Pool, type Sample, SHORTEST_ROUND_MS } from "../algorithms/adaptive.ts";
import { StoreFailure } from "../limiter/breaker.ts";
import type { Check, Context, Verdict } from "../limiter/check.ts";
import { groupOf } from "../limiter/groups.ts";
import type { StoreClient } from "../limiter/store-client.ts";
import { sleep } from "../limiter/timers.ts";

/** Nobody knows when the origin will have room, so this wait is a hint. */
const RETRY_HINT_MS = 5_000;

/** Shares this old are from a pool that has gone quiet or cannot be reached, and nothing is shed on them. */
const SHARES_LAST_MS = 15_000;

/** A request that has not been heard of for this long was killed on its way. */
const LONGEST_FLIGHT_MS = 120_000;

export type Result = "succeeded" | "failed" | "abandoned";

interface Flight {
  readonly startMs: number;
  countedToMs: number;
}

/** One adaptive rule in one isolate. */
class Gauge {
  sample: { -readonly [Field in keyof Sample]: Sample[Field] } & { offered: number[] } = {
    ...EMPTY_SAMPLE,
    offered: [],
  };
  readonly flights = new Set<Flight>();
  /** By priority. Admitting whenever it passes 1 spaces admissions evenly, where chance would bunch them. */
  readonly credit: number[] = [];
  shares: readonly number[] = [];
  heardAtMs = 0;
  reportEveryMs = SHORTEST_ROUND_MS;
  /** A report is due until then. It lapses by age, since the request that is to send it may be killed. */
  dueUntilMs = 0;

  /** Counts a flight's time up to now. */
  accrue(flight: Flight, nowMs: number): void {
    this.sample.busyMs += nowMs - flight.countedToMs;
    flight.countedToMs = nowMs;
  }
}

/** `algorithm: adaptive`: sheds by the shares that the pool last gave, and measures the origin for it. */
export class Shedding {
  readonly #client: StoreClient;
  readonly #now: () => number;
  readonly #gauges = new Map<string, Gauge>();

  constructor(client: StoreClient, now: () => number) {
    this.#client = client;
    this.#now = now;
  }

  decide(check: Check, context: Context): Verdict {
    const { priority } = check.limit;
    const gauge = this.#gaugeFor(check, context);
    const { sample, shares, credit } = gauge;
    const share =
      this.#now() - gauge.heardAtMs < SHARES_LAST_MS ? (shares[priority] ?? shares.at(-1) ?? 1) : 1;
    const earned = (credit[priority] ?? Math.random()) + share;
    const passes = earned >= 1;
    credit[priority] = earned - Number(passes);
    while (sample.offered.length <= priority) sample.offered.push(0);
    sample.offered[priority] = (sample.offered[priority] ?? 0) + 1;
    if (passes || check.meter.shadow) sample.passed++;
    const reading = { remaining: 0, resetMs: 0, waitMs: passes ? 0 : RETRY_HINT_MS, stamp: 0, delayMs: 0 };
    return { check, reading, source: "memory" };
  }

  /** Times a request to the origin. Call the result when it has its answer, or will have none. */
  track(check: Check, context: Context): (result: Result) => void {
    const gauge = this.#gaugeFor(check, context);
    const flight = { startMs: this.#now(), countedToMs: this.#now() };
    gauge.flights.add(flight);
    gauge.sample.started++;
    return (result) => {
      if (!gauge.flights.delete(flight)) return;
      gauge.accrue(flight, this.#now());
      if (result === "succeeded") gauge.sample.answeredMs += this.#now() - flight.startMs;
      if (result !== "abandoned") gauge.sample[result]++;
    };
  }

  /** Any use of a gauge is followed by a report. */
  #gaugeFor(check: Check, context: Context): Gauge {
    const gauge = this.#gauges.get(check.meter.id) ?? new Gauge();
    this.#gauges.set(check.meter.id, gauge);
    const nowMs = this.#now();
    if (nowMs >= gauge.dueUntilMs) {
      gauge.dueUntilMs = nowMs + gauge.reportEveryMs + 1_000;
      context.waitUntil(sleep(gauge.reportEveryMs).then(() => this.#report(check, gauge, context)));
    }
    return gauge;
  }

  #report(check: Check, gauge: Gauge, context: Context): void {
    const nowMs = this.#now();
    for (const flight of gauge.flights) {
      gauge.accrue(flight, nowMs);
      if (nowMs - flight.startMs > LONGEST_FLIGHT_MS) gauge.flights.delete(flight);
    }
    const sample = { ...gauge.sample, spanMs: gauge.reportEveryMs };
    gauge.sample = { ...EMPTY_SAMPLE, offered: [] };
    gauge.dueUntilMs = 0;
    this.#client.pool(groupOf([check]), sample, context, (answer) => {
      if (answer instanceof StoreFailure) return;
      const pool = answer[0]?.state as Pool;
      Object.assign(gauge, {
        shares: pool.shares,
        reportEveryMs: pool.reportEveryMs,
        heardAtMs: this.#now(),
      });
    });
  }
}
