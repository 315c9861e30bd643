import type { Records } from "./counter.ts";

const SMALLEST_SWEEP = 16;

/** Records in memory. It drops what has expired whenever it has doubled, so its size follows what is live. */
export class ExpiringMap implements Records {
  readonly #entries = new Map<string, { value: unknown; expiresAtMs: number }>();
  readonly #now: () => number;
  #sweepAtSize = SMALLEST_SWEEP;

  constructor(now: () => number) {
    this.#now = now;
  }

  get(key: string): unknown {
    return this.#entries.get(key)?.value;
  }

  set(key: string, value: unknown, expiresAtMs: number): void {
    const nowMs = this.#now();
    if (expiresAtMs > nowMs) this.#entries.set(key, { value, expiresAtMs });
    else this.#entries.delete(key);
    if (this.#entries.size < this.#sweepAtSize) return;
    for (const [each, entry] of this.#entries) if (entry.expiresAtMs <= nowMs) this.#entries.delete(each);
    this.#sweepAtSize = Math.max(SMALLEST_SWEEP, 2 * this.#entries.size);
  }
}
