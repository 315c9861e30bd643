import {
  endOfSubject,
  expiryOf,
  findLine,
  firstExpiryIn,
  keyOf,
  splitLines,
  subjectOf,
  withLines,
} from "./lines.ts";

/** A row this long still fits in one SQLite page. */
const SMALL_PAGE_CHARS = 3_800;

/** Beyond this many pages they get longer, since draining the journal and sweeping cost a row for each. */
const MAX_SMALL_PAGES = 2_000;

/** A whole page is read to find one record, so this bounds the time that takes. */
const LARGE_PAGE_CHARS = 32_000;

/** These keep one sweep short, since admissions wait behind it. */
const MAX_CHARS_PER_SWEEP = 950_000;
const MAX_READS_PER_SWEEP = 4_000;

/** Sorts after every key, so the page that ends here takes whatever no other page does. */
const END_OF_KEYS = "\x7f";

export const PAGES_SCHEMA =
  "CREATE TABLE pages (last_key TEXT PRIMARY KEY, first_expiry_ms INTEGER NOT NULL, lines TEXT NOT NULL)";

type Page = [lastKey: string, lines: string];

/**
 * Records by ranges of keys, a few dozen to a row. Rows are what Cloudflare bills, so neighbours share
 * their writes, and an expired record leaves for free when its page is next written.
 */
export class Pages {
  readonly #sql: SqlStorage;
  readonly #onExpiry: (firstExpiryMs: number) => void;
  /** The page that was used last, which holds the keys from `key` on. A lone or a hot key needs no read. */
  #latest: { readonly key: string; page: Page } | undefined;
  #lastRowId: number | undefined;

  /** How many row ids below the last are unused. Ids count the pages without a row that has to be kept up. */
  unusedRowIds = 0;

  /** `onExpiry` is told the first expiry of each page that is written, or that a sweep leaves as it is. */
  constructor(sql: SqlStorage, onExpiry: (firstExpiryMs: number) => void) {
    this.#sql = sql;
    this.#onExpiry = onExpiry;
  }

  /** Zero if there are no pages. */
  get lastRowId(): number {
    this.#lastRowId ??=
      this.#sql.exec<{ id: number | null }>("SELECT max(rowid) AS id FROM pages").one().id ?? 0;
    return this.#lastRowId;
  }

  /** An estimate, which each complete sweep corrects. */
  get count(): number {
    return Math.max(1, this.lastRowId - this.unusedRowIds);
  }

  get maxPerSweep(): number {
    return MAX_CHARS_PER_SWEEP / this.#maxChars;
  }

  get #maxChars(): number {
    return Math.min(LARGE_PAGE_CHARS, SMALL_PAGE_CHARS * Math.max(1, this.count / MAX_SMALL_PAGES) ** 2);
  }

  get(key: string): string | undefined {
    return findLine(this.#pageFor(key)[1], key);
  }

  /** Stores `sorted[start]` and the lines after it that share its page. Returns the index of the next. */
  mergePage(sorted: readonly string[], start: number, nowMs: number): number {
    const [lastKey, text] = this.#pageFor(keyOf(sorted[start] as string));
    let next = start;
    while (next < sorted.length && keyOf(sorted[next] as string) <= lastKey) next++;
    this.#replace(lastKey, withLines(text, sorted.slice(start, next)), nowMs, text);
    return next;
  }

  /**
   * Drops the expired records of some pages after `afterRowId`. Returns how many of the pages it read are
   * left, and the row to go on after, which is 0 at the end of the table.
   */
  sweep(afterRowId: number, nowMs: number): { afterRowId: number; kept: number } {
    const query = `SELECT rowid, last_key, first_expiry_ms, CASE WHEN first_expiry_ms <= ? THEN lines END
       FROM pages WHERE rowid > ? ORDER BY rowid LIMIT ?`;
    const limit = Math.ceil(this.maxPerSweep / 2);
    const progress = { afterRowId, kept: 0 };
    for (let read = 0, written = 0; read < MAX_READS_PER_SWEEP && written <= limit; read += limit) {
      const rows = [
        ...this.#sql
          .exec(query, nowMs, progress.afterRowId, limit)
          .raw<[number, string, number, string | null]>(),
      ];
      for (const [rowId, lastKey, firstExpiryMs, text] of rows) {
        progress.afterRowId = rowId;
        if (text === null) this.#onExpiry(firstExpiryMs);
        else written++;
        // It is written even if nothing has expired, or a wrong first expiry would keep it due for ever.
        if (text === null || this.#replace(lastKey, text, nowMs)) progress.kept++;
      }
      if (rows.length < limit) return { ...progress, afterRowId: 0 };
    }
    return progress;
  }

  /** When the next record expires. This reads every page, so it is for small tables. */
  firstExpiryMs(): number {
    const query = "SELECT min(first_expiry_ms) AS ms FROM pages";
    return this.#sql.exec<{ ms: number | null }>(query).one().ms ?? Infinity;
  }

  /** The lines after `start`, expired or not. They include all up to the subject that is returned. */
  read(start: string, upToSubject: string, maxChars: number): [lines: string[], upToSubject: string] {
    let lines: string[] = [];
    let upTo = upToSubject;
    for (let key = start, chars = 0; ; ) {
      const [lastKey, text] = this.#pageFor(key);
      const found = splitLines(text)
        .filter((line) => line > start)
        .sort();
      lines = lines.concat(found);
      if (lastKey === END_OF_KEYS || lastKey >= endOfSubject(upTo)) return [lines, upTo];
      chars += found.join("").length;
      if (chars > maxChars && upTo === upToSubject) upTo = subjectOf(lines.at(-1) as string);
      key = `${lastKey} `;
    }
  }

  #pageFor(key: string): Page {
    if (this.#latest && this.#latest.key <= key && key <= this.#latest.page[0]) return this.#latest.page;
    const query = "SELECT last_key, lines FROM pages WHERE last_key >= ? ORDER BY last_key LIMIT 1";
    const [page = [END_OF_KEYS, ""] as Page] = [...this.#sql.exec(query, key).raw<Page>()];
    this.#latest = { key, page };
    return page;
  }

  /** Writes the live lines of `merged`, unless they are the same as `storedText`. True if there are any. */
  #replace(lastKey: string, merged: string, nowMs: number, storedText?: string): boolean {
    const firstMs = firstExpiryIn(merged);
    const live =
      firstMs > nowMs
        ? merged
        : splitLines(merged)
            .filter((line) => expiryOf(line) > nowMs)
            .join("");
    if (live === storedText) return live !== "";
    const keptItsRange = live !== "" && live.length <= this.#maxChars;
    if (live === "") this.#sql.exec("DELETE FROM pages WHERE last_key = ?", lastKey);
    else this.#write(lastKey, live, firstMs > nowMs ? firstMs : undefined);
    if (keptItsRange && this.#latest?.page[0] === lastKey) this.#latest.page = [lastKey, live];
    else this.#latest = undefined;
    if (!keptItsRange || storedText === "") this.#lastRowId = undefined;
    return live !== "";
  }

  #write(lastKey: string, text: string, knownFirstMs?: number): void {
    const lines = text.length > this.#maxChars ? splitLines(text).sort() : [];
    if (lines.length > 1) {
      // A subject stays on one page where it can, so that an admission writes one row.
      const subjects = lines.map(subjectOf);
      const middle = lines.length >> 1;
      const subject = subjects[middle] as string;
      const boundary = subjects.indexOf(subject) || subjects.lastIndexOf(subject) + 1;
      const isOneSubject = boundary === lines.length;
      const lower = lines.slice(0, isOneSubject ? middle : boundary);
      const last = lower.at(-1) as string;
      this.#write(isOneSubject ? keyOf(last) : endOfSubject(subjectOf(last)), lower.join(""));
      this.#write(lastKey, lines.slice(lower.length).join(""));
      return;
    }
    const firstExpiryMs = knownFirstMs ?? firstExpiryIn(text);
    this.#onExpiry(firstExpiryMs);
    this.#sql.exec(
      `INSERT INTO pages VALUES (?1, ?2, ?3)
       ON CONFLICT (last_key) DO UPDATE SET first_expiry_ms = ?2, lines = ?3`,
      lastKey,
      firstExpiryMs,
      text,
    );
  }
}
