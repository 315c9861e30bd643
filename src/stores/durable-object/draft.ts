import type { Records } from "../counter.ts";
import { jsonOf, toLine } from "./lines.ts";
import type { Table } from "./table.ts";

/** The records that one call touches, each parsed once and written once however often it is used. */
export class Draft implements Records {
  readonly #table: Table;
  readonly #values = new Map<string, unknown>();
  readonly #changedExpiriesMs = new Map<string, number>();

  constructor(table: Table) {
    this.#table = table;
  }

  get(key: string): unknown {
    if (this.#values.has(key)) return this.#values.get(key);
    const line = this.#table.get(key);
    const value: unknown = line && JSON.parse(jsonOf(line));
    this.#values.set(key, value);
    return value;
  }

  set(key: string, value: unknown, expiresAtMs: number): void {
    this.#values.set(key, value);
    this.#changedExpiriesMs.set(key, expiresAtMs);
  }

  changes(): { lines: string[]; subjects: number } {
    const lines: string[] = [];
    const subjects = new Set<string>();
    for (const [key, expiresAtMs] of this.#changedExpiriesMs) {
      lines.push(toLine(key, expiresAtMs, JSON.stringify(this.#values.get(key))));
      subjects.add(key.slice(0, key.indexOf(" ")));
    }
    return { lines, subjects: subjects.size };
  }
}
