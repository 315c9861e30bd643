import { expiryOf, keyOf, splitLines } from "./lines.ts";
import type { Pages } from "./pages.ts";

/** A generation ends at either size. Two of them are all that an object holds in memory or reads on waking. */
const MAX_GENERATION_CHARS = 1_000_000;
const MAX_GENERATION_ROWS = 2_048;

/** Well under the 2 MB that a row may hold. */
const MAX_ROW_CHARS = 250_000;

/** Each deleted row is billed, so from this many it is cheaper to make the table again. */
const MIN_ROWS_TO_DROP = 6;

/** How many batches of this size one generation holds. */
export const batchesPerGeneration = (chars: number): number =>
  Math.min(MAX_GENERATION_ROWS, MAX_GENERATION_CHARS / chars);

export const JOURNAL_SCHEMA =
  "CREATE TABLE journal (slot INTEGER PRIMARY KEY, generation INTEGER NOT NULL, lines TEXT NOT NULL)";

/**
 * Stores a batch of any number of records as one row, and moves them to the pages later, in key order.
 *
 * Rows are written in generations. While the newer one fills, the older one drains into the pages at
 * the same pace, so no single call pays for all of it. The next generation then overwrites the drained
 * one's slots, which spares the cost of deleting them. Draining twice does no harm, so how far it got
 * need not be stored.
 */
export class Journal {
  readonly #sql: SqlStorage;
  readonly #pages: Pages;
  #generation = 0;
  #rows = 0;
  #chars = 0;
  #rowsSinceEmpty = 0;
  #newer = new Map<string, string>();
  #older = new Map<string, string>();
  #olderSorted: string[] = [];
  #drained = 0;

  constructor(sql: SqlStorage, pages: Pages) {
    this.#sql = sql;
    this.#pages = pages;
    const rows = sql.exec(
      `SELECT generation, lines FROM journal
       WHERE generation >= (SELECT max(generation) FROM journal) - 1 ORDER BY generation, slot`,
    );
    for (const [generation, text] of rows.raw<[number, string]>()) {
      if (generation !== this.#generation) this.#begin(generation);
      this.#remember(splitLines(text), text.length);
    }
  }

  /** A key found here must be written here too: on waking, the journal overrides the pages. */
  get(key: string): string | undefined {
    return this.#newer.get(key) ?? this.#older.get(key);
  }

  /** Every line, with the newer after the older where a key has two. */
  lines(): string[] {
    return [...this.#older.values(), ...this.#newer.values()];
  }

  append(lines: readonly string[], nowMs: number): void {
    const text = lines.join("");
    if (text.length > MAX_ROW_CHARS && lines.length > 1) {
      this.append(lines.slice(0, lines.length >> 1), nowMs);
      this.append(lines.slice(lines.length >> 1), nowMs);
      return;
    }
    const fullness = Math.min(
      1,
      Math.max(this.#rows / MAX_GENERATION_ROWS, this.#chars / MAX_GENERATION_CHARS),
    );
    while (this.#drained < this.#olderSorted.length * fullness) this.#drainPage(nowMs);
    if (fullness === 1) this.#begin(this.#generation + 1);
    this.#writeRow(lines, text);
  }

  /**
   * Moves some records to the pages. Live ones that expire by `keepUntilMs` stay, if they fit in one row.
   * True once nothing else is left.
   */
  flush(nowMs: number, keepUntilMs: number): boolean {
    if (this.#rowsSinceEmpty === 0) return true;
    for (let pages = 0; pages < this.#pages.maxPerSweep; pages++) {
      if (this.#drained < this.#olderSorted.length) {
        this.#drainPage(nowMs);
        continue;
      }
      let kept = [...this.#newer.values()].filter(
        (line) => expiryOf(line) > nowMs && expiryOf(line) <= keepUntilMs,
      );
      if (kept.join("").length > MAX_ROW_CHARS) kept = [];
      if (kept.length === this.#newer.size) {
        this.#sql.exec(
          this.#rowsSinceEmpty < MIN_ROWS_TO_DROP
            ? "DELETE FROM journal"
            : `DROP TABLE journal; ${JOURNAL_SCHEMA}`,
        );
        this.#newer.clear();
        this.#begin(0);
        this.#rowsSinceEmpty = 0;
        if (kept.length > 0) this.#writeRow(kept, kept.join(""));
        return true;
      }
      for (const line of kept) this.#newer.delete(keyOf(line));
      this.#begin(this.#generation + 1);
      // A generation exists only through its rows: without one, waking would replay the drained one.
      this.#writeRow(kept, kept.join(""));
    }
    return false;
  }

  #drainPage(nowMs: number): void {
    this.#drained = this.#pages.mergePage(this.#olderSorted, this.#drained, nowMs);
  }

  #begin(generation: number): void {
    this.#generation = generation;
    this.#older = this.#newer;
    this.#olderSorted = [...this.#older.values()].sort();
    this.#newer = new Map();
    this.#drained = this.#rows = this.#chars = 0;
  }

  #writeRow(lines: readonly string[], text: string): void {
    const slot = (this.#generation % 2) * MAX_GENERATION_ROWS + this.#rows;
    this.#sql.exec("INSERT OR REPLACE INTO journal VALUES (?, ?, ?)", slot, this.#generation, text);
    this.#remember(lines, text.length);
  }

  #remember(lines: readonly string[], chars: number): void {
    for (const line of lines) this.#newer.set(keyOf(line), line);
    this.#rows++;
    this.#rowsSinceEmpty++;
    this.#chars += chars;
  }
}
