import type { Records } from "../counter.ts";
import { jsonOf, toLine } from "./lines.ts";

interface Lines {
  get(key: string): string | undefined;
}

/** The records that one call touches, each parsed once and written once however often it is used. */
export class Draft implements Records {
  readonly #stored: Lines;
  readonly #values = new Map<string, unknown>();
  readonly #changedExpiriesMs = new Map<string, number>();

  constructor(stored: Lines) {
    this.#stored = stored;
  }

  get(key: string): unknown {
    if (this.#values.has(key)) return this.#values.get(key);
    const line = this.#stored.get(key);
    const value: unknown = line && JSON.parse(jsonOf(line));
    this.#values.set(key, value);
    return value;
  }

  set(key: string, value: unknown, expiresAtMs: number): void {
    this.#values.set(key, value);
    this.#changedExpiriesMs.set(key, expiresAtMs);
  }

  get changedLines(): string[] {
    return Array.from(this.#changedExpiriesMs, ([key, expiresAtMs]) =>
      toLine(key, expiresAtMs, JSON.stringify(this.#values.get(key))),
    );
  }
}
