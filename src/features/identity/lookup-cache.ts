import QuickLRU from "quick-lru";
import { type Context, SharedJob } from "../../limiter/background.ts";

/** After a failure, the same thing is not asked for again this soon. */
const RETRY_AFTER_FAILURE_MS = 5_000;

const MAX_ENTRIES = 10_000;

/** An answer, and for how long it may be used. */
export type Loaded<T> = readonly [value: T, keepMs: number];

interface Entry<T> {
  /** The last answer, which stands in while new ones fail. */
  value?: T;
  freshUntilMs: number;
  readonly loading: SharedJob;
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
    const entry = this.#entries.get(key);
    return entry !== undefined && (this.#now() < entry.freshUntilMs || entry.loading.isRunning);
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
    const entry = this.#entries.get(key) ?? { freshUntilMs: 0, loading: new SharedJob(this.#now) };
    this.#entries.set(key, entry);
    if (!this.has(key)) {
      entry.loading.run(context, this.#timeoutMs, async () => {
        const [value, keepMs] = await load(AbortSignal.timeout(this.#timeoutMs)).catch(
          () => [entry.value, RETRY_AFTER_FAILURE_MS] as const,
        );
        entry.value = value;
        entry.freshUntilMs = this.#now() + keepMs;
      });
    }
    await entry.loading.finished();
    return entry.value;
  }
}
