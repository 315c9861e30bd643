import type { Operation } from "../store.ts";
import type { Caller } from "./messages.ts";

/** An object answers about 500 writing calls a second, and a split takes about half a second. */
const SPLIT_CALLS_PER_SECOND = 320;

/** How many calls beyond that rate make a surge, and not just a random bunch. */
const TOLERATED_CALLS = 60;

/** An isolate that calls more often than this can batch, which a split would only undo. */
const COUNTED_EVERY_MS = 40;

/** Objects differ in what they can take, so callers that meet overload are believed too. */
const OVERLOAD_REPORTS = 3;
const OVERLOAD_REPORTS_WITHIN_MS = 2_000;

const SUBJECTS_SAMPLED = 64;

/** A split cannot divide one subject, so it is of no use while one makes this share of the calls. */
const DOMINANT_SHARE = 0.85;

const AVERAGE_OVER_MS = 60_000;

/** How busy one object is. It is kept in memory alone, since an object that loses its memory has been idle. */
export class Load {
  #atMs = 0;
  #excessCalls = 0;
  #recentCalls = 0;
  readonly #countedAtMs = new Map<number, number>();
  #overloadReportsMs: number[] = [];
  readonly #subjects: string[] = [];
  #sampled = 0;

  callsPerSecond(nowMs: number): number {
    return (this.#fadedCalls(nowMs) * 1_000) / AVERAGE_OVER_MS;
  }

  /** Notes a call, and says whether the object should now split. */
  add({ id, sawOverload }: Caller, operations: readonly Operation[], nowMs: number): boolean {
    const drained = (Math.max(0, nowMs - this.#atMs) * SPLIT_CALLS_PER_SECOND) / 1_000;
    this.#excessCalls = Math.max(0, this.#excessCalls - drained);
    this.#recentCalls = this.#fadedCalls(nowMs) + 1;
    if (Math.floor(nowMs / 1_000) !== Math.floor(this.#atMs / 1_000)) this.#countedAtMs.clear();
    this.#atMs = nowMs;
    for (const { subject } of operations) this.#subjects[this.#sampled++ % SUBJECTS_SAMPLED] = subject;
    if (nowMs - (this.#countedAtMs.get(id) ?? 0) >= COUNTED_EVERY_MS) {
      this.#countedAtMs.set(id, nowMs);
      this.#excessCalls++;
    }
    if (sawOverload) {
      const recent = this.#overloadReportsMs.filter((atMs) => nowMs - atMs < OVERLOAD_REPORTS_WITHIN_MS);
      this.#overloadReportsMs = recent.length + 1 < OVERLOAD_REPORTS ? [...recent, nowMs] : [];
      // Even a few other keys are worth taking out of the way of an overload.
      if (this.#overloadReportsMs.length === 0) return this.#largestShare() < 1;
    }
    if (this.#excessCalls <= TOLERATED_CALLS) return false;
    this.#excessCalls = 0;
    return this.#largestShare() < DOMINANT_SHARE;
  }

  #fadedCalls(nowMs: number): number {
    return this.#recentCalls * Math.exp(Math.min(0, this.#atMs - nowMs) / AVERAGE_OVER_MS);
  }

  #largestShare(): number {
    const bySubject = Map.groupBy(this.#subjects, (subject) => subject);
    return Math.max(...Array.from(bySubject.values(), ({ length }) => length)) / this.#subjects.length;
  }
}
