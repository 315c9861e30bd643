import { quickHash } from "../stores/hash.ts";
import { RecentCosts, type Usage } from "./recent-costs.ts";

const MAX_KEYS_KEPT = 50_000;

export interface Spread {
  /** Estimated where `sampled`. */
  readonly keys: number;
  /** Whether there were so many keys that all but `max` come from a sample of them. */
  readonly sampled: boolean;
  readonly p50: number;
  readonly p90: number;
  readonly p99: number;
  readonly p999: number;
  readonly max: number;
  /** Peaks above the bin before, and up to `upTo`. */
  readonly bins: readonly { readonly upTo: number; readonly keys: number }[];
}

/** The most that each key asked for in any one window, whether or not it was admitted. */
export class Peaks {
  readonly #recent: RecentCosts;
  readonly #usages = new Map<string, Usage>();
  #retireAtSize = MAX_KEYS_KEPT;
  /** A key is kept if its hash begins with this many zeros, so the sample stays fair as it is thinned. */
  #thinnings = 0;
  readonly #peaks = new Map<string, number>();
  #max = 0;

  constructor(windowMs: number) {
    this.#recent = new RecentCosts(windowMs);
  }

  add(key: string, atMs: number, cost: number): void {
    this.#recent.add(this.#usages.get(key) ?? this.#open(key), atMs, cost);
  }

  /** Undefined if no request met the rule. */
  spread(): Spread | undefined {
    for (const [key, usage] of this.#usages) this.#retire(key, usage);
    const peaks = Float64Array.from(this.#peaks.values()).sort();
    if (peaks.length === 0) return undefined;
    const weight = 2 ** this.#thinnings;
    const at = (share: number): number => peaks[Math.ceil(share * peaks.length) - 1] as number;
    const bins: { upTo: number; keys: number }[] = [];
    for (let step = 0, index = 0; (bins.at(-1)?.upTo ?? -1) < this.#max; step++) {
      const upTo = ([1, 2, 5][step % 3] as number) * 10 ** Math.floor(step / 3);
      const first = index;
      while (index < peaks.length && (peaks[index] as number) <= upTo) index++;
      if (index > 0) bins.push({ upTo, keys: (index - first) * weight });
    }
    return {
      keys: peaks.length * weight,
      sampled: weight > 1,
      p50: at(0.5),
      p90: at(0.9),
      p99: at(0.99),
      p999: at(0.999),
      max: this.#max,
      bins,
    };
  }

  #open(key: string): Usage {
    if (this.#usages.size >= this.#retireAtSize) {
      for (const [each, usage] of this.#usages) if (!usage.latest) this.#retire(each, usage);
      this.#retireAtSize = Math.max(MAX_KEYS_KEPT, 2 * this.#usages.size);
    }
    const usage = { sum: 0, peak: 0, latest: undefined };
    this.#usages.set(key, usage);
    return usage;
  }

  #retire(key: string, { peak }: Usage): void {
    this.#usages.delete(key);
    this.#max = Math.max(this.#max, peak);
    if (!this.#isKept(key) || peak <= (this.#peaks.get(key) ?? -1)) return;
    this.#peaks.set(key, peak);
    if (this.#peaks.size <= MAX_KEYS_KEPT) return;
    this.#thinnings++;
    for (const each of this.#peaks.keys()) if (!this.#isKept(each)) this.#peaks.delete(each);
  }

  #isKept(key: string): boolean {
    return this.#thinnings === 0 || Math.clz32(Math.imul(quickHash(key), 0x9e3779b1)) >= this.#thinnings;
  }
}
