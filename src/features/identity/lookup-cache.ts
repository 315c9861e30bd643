import QuickLRU from "quick-lru";
import type { Context } from "../../limiter/check.ts";
import { awaitShared } from "../../limiter/timers.ts";

/** After a failure, the same thing is not asked for again this soon. */
const RETRY_AFTER_FAILURE_MS = 5_000;

const MAX_ENTRIES = 10_000;

/** An answer, and for how long it may be used. */
export type Loaded<T> = readonly [value: T, keepMs: number];

interface Entry<T> {
  /** The last answer, which stands in while new ones fail. */
  readonly value?: T;
  readonly freshUntilMs: number;
  /** Present while it is being loaded. */
  readonly waiters?: (() => void)[];
}

/** Caches a slow look-up. Requests that want the same thing at once share one call. */
export class LookupCache<T> {
  readonly #timeoutMs: number;
  readonly #now: () => number;
  readonly #entries = new QuickLRU<string, Entry<T>>({ maxSize: MAX_ENTRIES });

  constructor(timeoutMs: number, now: () => number) {
    this.#timeoutMs = timeoutMs;
    this.#now = now;
  }

  /** Whether `get` would answer without starting a call. */
  has(key: string): boolean {
    return this.#now() < (this.#entries.get(key)?.freshUntilMs ?? 0);
  }

  /** The last answer, however old. */
  last(key: string): T | undefined {
    return this.#entries.get(key)?.value;
  }

  /** Undefined if there has never been an answer. `load` reports its own failures, by throwing. */
  async get(
    key: string,
    context: Context,
    load: (signal: AbortSignal) => Promise<Loaded<T>>,
  ): Promise<T | undefined> {
    if (!this.has(key)) context.waitUntil(this.#load(key, load));
    const waiters = this.#entries.get(key)?.waiters;
    if (waiters)
      await awaitShared<void>(
        (resolve) => waiters.push(resolve),
        this.#timeoutMs,
        () => {},
      );
    return this.last(key);
  }

  async #load(key: string, load: (signal: AbortSignal) => Promise<Loaded<T>>): Promise<void> {
    const waiters: (() => void)[] = [];
    const last = this.last(key);
    // It lapses by age, since the request that makes the call may be killed.
    this.#entries.set(key, { value: last, freshUntilMs: this.#now() + this.#timeoutMs, waiters });
    const [value, keepMs] = await load(AbortSignal.timeout(this.#timeoutMs)).catch(
      () => [last, RETRY_AFTER_FAILURE_MS] as const,
    );
    this.#entries.set(key, { value, freshUntilMs: this.#now() + keepMs });
    for (const wake of waiters) wake();
  }
}
