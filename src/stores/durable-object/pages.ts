import { expiryOf, findLine, firstExpiryIn, keyOf, splitLines, withLines } from "./lines.ts";

/** A row this long still fits in one SQLite page. */
const MAX_PAGE_CHARS = 3_800;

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
  /** The page of the key that was used last, so that a lone or a hot key needs no read. */
  #latest: { readonly key: string; page: Page } | undefined;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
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

  /** Drops the expired records of up to `maxPages` pages. */
  sweep(nowMs: number, maxPages: number): void {
    const query = "SELECT last_key, lines FROM pages WHERE first_expiry_ms <= ? LIMIT ?";
    for (const [lastKey, text] of [...this.#sql.exec(query, nowMs, maxPages).raw<Page>()]) {
      // It is written even if nothing has expired, or a wrong first expiry would keep it due for ever.
      this.#replace(lastKey, text, nowMs);
    }
  }

  /** When the next record expires, or null if there are none. */
  firstExpiryMs(): number | null {
    return this.#sql.exec<{ ms: number | null }>("SELECT min(first_expiry_ms) AS ms FROM pages").one().ms;
  }

  #pageFor(key: string): Page {
    if (this.#latest?.key === key) return this.#latest.page;
    const query = "SELECT last_key, lines FROM pages WHERE last_key >= ? ORDER BY last_key LIMIT 1";
    const [page = [END_OF_KEYS, ""] as Page] = [...this.#sql.exec(query, key).raw<Page>()];
    this.#latest = { key, page };
    return page;
  }

  /** Writes the live lines of `merged`, unless they are the same as `storedText`. */
  #replace(lastKey: string, merged: string, nowMs: number, storedText?: string): void {
    const firstMs = firstExpiryIn(merged);
    const live =
      firstMs > nowMs
        ? merged
        : splitLines(merged)
            .filter((line) => expiryOf(line) > nowMs)
            .join("");
    if (live === storedText) return;
    if (live === "") this.#sql.exec("DELETE FROM pages WHERE last_key = ?", lastKey);
    else this.#write(lastKey, live, firstMs > nowMs ? firstMs : undefined);
    const keptItsRange = live !== "" && live.length <= MAX_PAGE_CHARS;
    if (keptItsRange && this.#latest?.page[0] === lastKey) this.#latest.page = [lastKey, live];
    else this.#latest = undefined;
  }

  #write(lastKey: string, text: string, firstExpiryMs?: number): void {
    const lines = text.length > MAX_PAGE_CHARS ? splitLines(text).sort() : [];
    if (lines.length > 1) {
      const lower = lines.slice(0, lines.length >> 1);
      this.#write(keyOf(lower.at(-1) as string), lower.join(""));
      this.#write(lastKey, lines.slice(lower.length).join(""));
      return;
    }
    this.#sql.exec(
      `INSERT INTO pages VALUES (?1, ?2, ?3)
       ON CONFLICT (last_key) DO UPDATE SET first_expiry_ms = ?2, lines = ?3`,
      lastKey,
      firstExpiryMs ?? firstExpiryIn(text),
      text,
    );
  }
}
