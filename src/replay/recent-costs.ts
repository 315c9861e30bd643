/** With more arrivals than this in the window, a key's are merged into slices, which can lower its sum by a slice. */
const MOST_EXACT_ARRIVALS = 200_000;
const SLICES = 100;

/** One key's costs. */
export interface Usage {
  sum: number;
  /** The highest that `sum` has been. */
  peak: number;
  /** Undefined when the key has no arrival in the window. */
  latest: Arrival | undefined;
}

interface Arrival {
  readonly usage: Usage;
  readonly atMs: number;
  cost: number;
}

/** Keeps the sum of each key's costs over a rolling window. */
export class RecentCosts {
  readonly #windowMs: number;
  /** In time order. The first `#expired` of them have left the window. */
  readonly #arrivals: Arrival[] = [];
  #expired = 0;

  constructor(windowMs: number) {
    this.#windowMs = windowMs;
  }

  add(usage: Usage, atMs: number, cost: number): void {
    this.#expire(atMs - this.#windowMs);
    usage.sum += cost;
    usage.peak = Math.max(usage.peak, usage.sum);
    const isCrowded = this.#arrivals.length - this.#expired > MOST_EXACT_ARRIVALS;
    if (isCrowded && usage.latest && atMs - usage.latest.atMs <= this.#windowMs / SLICES) {
      usage.latest.cost += cost;
    } else {
      usage.latest = { usage, atMs, cost };
      this.#arrivals.push(usage.latest);
    }
  }

  #expire(upToMs: number): void {
    let oldest = this.#arrivals[this.#expired];
    while (oldest && oldest.atMs <= upToMs) {
      oldest.usage.sum -= oldest.cost;
      if (oldest.usage.latest === oldest) oldest.usage.latest = undefined;
      oldest = this.#arrivals[++this.#expired];
    }
    // Removing from the front moves the whole list, so it is done only when half can go.
    if (2 * this.#expired <= this.#arrivals.length) return;
    this.#arrivals.splice(0, this.#expired);
    this.#expired = 0;
  }
}
