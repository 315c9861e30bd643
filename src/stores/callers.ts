/** Longer than any isolate that has traffic for a key goes without asking about it. */
const GENERATION_MS = 15_000;

const MAX_SUBJECTS = 20_000;
const MAX_ISOLATES = 100_000;

/** Most subjects have one caller, and are spared a set. */
type Isolates = number | Set<number>;

const sizeOf = (isolates: Isolates | undefined): number => (typeof isolates === "object" ? isolates.size : 1);

/** How many isolates have lately asked one object about each subject. */
export class Callers {
  #current = new Map<string, Isolates>();
  #previous = new Map<string, Isolates>();
  #startedAtMs = 0;
  #isolatesKept = 0;

  /** Notes a call, and answers with the count, this caller included. */
  add(subject: string, isolate: number, nowMs: number): number {
    const ageMs = nowMs - this.#startedAtMs;
    if (ageMs >= GENERATION_MS || this.#current.size >= MAX_SUBJECTS || this.#isolatesKept >= MAX_ISOLATES) {
      this.#previous = ageMs < 2 * GENERATION_MS ? this.#current : new Map();
      this.#current = new Map();
      this.#startedAtMs = nowMs;
      this.#isolatesKept = 0;
    }
    const known = this.#current.get(subject) ?? isolate;
    const isolates = known === isolate ? known : typeof known === "object" ? known : new Set([known]);
    if (typeof isolates === "object" && !isolates.has(isolate)) {
      isolates.add(isolate);
      this.#isolatesKept++;
    }
    this.#current.set(subject, isolates);
    return Math.max(sizeOf(isolates), sizeOf(this.#previous.get(subject)));
  }
}
