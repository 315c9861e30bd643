export interface TopKeysOptions<Entry> {
  readonly maxKeys: number;
  /** How many of the busiest stay when there are more than `maxKeys`. */
  readonly keysKept: number;
  readonly countOf: (entry: Entry) => number;
}

/** The busiest keys, in bounded memory. A dropped key starts again, so a count can be too low but never too high. */
export class TopKeys<Entry> {
  readonly #options: TopKeysOptions<Entry>;
  #entries = new Map<string, Entry>();
  #isExact = true;

  constructor(options: TopKeysOptions<Entry>) {
    this.#options = options;
  }

  /** False once any key has been dropped. */
  get isExact(): boolean {
    return this.#isExact;
  }

  /** The caller counts by changing the entry in place. */
  get(key: string): Entry | undefined {
    return this.#entries.get(key);
  }

  add(key: string, entry: Entry): void {
    this.#entries.set(key, entry);
    if (this.#entries.size <= this.#options.maxKeys) return;
    this.#entries = new Map(this.#sorted().slice(0, this.#options.keysKept));
    this.#isExact = false;
  }

  busiestFirst(): Entry[] {
    return this.#sorted().map(([, entry]) => entry);
  }

  #sorted(): [string, Entry][] {
    const { countOf } = this.#options;
    return [...this.#entries].sort(([, a], [, b]) => countOf(b) - countOf(a));
  }
}
