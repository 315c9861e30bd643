import { EMPTY_SAMPLE, type Pool, type Sample, SHORTEST_ROUND_MS } from "./adaptive.ts";
import { bucketOf, increment } from "./histogram.ts";

/** Shares this old are from a pool that has gone quiet or cannot be reached, and nothing is shed on them. */
const SHARES_LAST_MS = 15_000;

/** A request that has not been heard of for this long was killed on its way. */
const LONGEST_FLIGHT_MS = 120_000;

export type Ending = "succeeded" | "failed" | "abandoned";

interface Flight {
  readonly startMs: number;
  countedToMs: number;
}

const emptyCounts = () => ({
  ...EMPTY_SAMPLE,
  offered: [] as number[],
  latencies: [] as number[],
  outlasted: [] as number[],
});

/** One adaptive rule in one isolate: it sheds by the pool's last shares, and measures the origin for it. */
export class Gauge {
  reportEveryMs = SHORTEST_ROUND_MS;
  #counts = emptyCounts();
  readonly #flights = new Set<Flight>();
  /** By priority. Admitting whenever it passes 1 spaces admissions evenly, where chance would bunch them. */
  readonly #credit: number[] = [];
  #shares: readonly number[] = [];
  #updatedAtMs = 0;

  /** Whether the request is within its priority's share. A shadow rule's caller lets it pass either way. */
  admits(priority: number, shadow: boolean, nowMs: number): boolean {
    const shares = nowMs - this.#updatedAtMs < SHARES_LAST_MS ? this.#shares : [];
    const earned = (this.#credit[priority] ?? Math.random()) + (shares[priority] ?? shares.at(-1) ?? 1);
    const passes = earned >= 1;
    this.#credit[priority] = earned - Number(passes);
    increment(this.#counts.offered, priority);
    if (passes || shadow) this.#counts.passed++;
    return passes;
  }

  /** Times a request to the origin. Call the result when it has its answer, or will have none. */
  start(nowMs: number): (ending: Ending, nowMs: number) => void {
    const flight = { startMs: nowMs, countedToMs: nowMs };
    this.#flights.add(flight);
    this.#counts.started++;
    return (ending, endMs) => {
      if (!this.#flights.delete(flight)) return;
      this.#countTime(flight, endMs);
      if (ending !== "abandoned") this.#counts[ending]++;
      if (ending !== "succeeded") return;
      this.#counts.answeredMs += endMs - nowMs;
      increment(this.#counts.latencies, bucketOf(endMs - nowMs));
    };
  }

  /** Returns what was measured since the last sample. */
  takeSample(nowMs: number): Sample {
    for (const flight of this.#flights) {
      this.#countTime(flight, nowMs);
      if (nowMs - flight.startMs > LONGEST_FLIGHT_MS) this.#flights.delete(flight);
    }
    const sample = { ...this.#counts, spanMs: this.reportEveryMs };
    this.#counts = emptyCounts();
    return sample;
  }

  /** Takes the pool's answer to a sample. */
  update(pool: Pool, nowMs: number): void {
    this.#shares = pool.shares;
    this.reportEveryMs = pool.reportEveryMs;
    this.#updatedAtMs = nowMs;
  }

  #countTime(flight: Flight, nowMs: number): void {
    this.#counts.busyMs += nowMs - flight.countedToMs;
    const reached = bucketOf(nowMs - flight.startMs);
    for (let bucket = bucketOf(flight.countedToMs - flight.startMs); bucket < reached; bucket++)
      increment(this.#counts.outlasted, bucket);
    flight.countedToMs = nowMs;
  }
}
