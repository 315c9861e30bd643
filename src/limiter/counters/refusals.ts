import { holdsSlots } from "../../algorithms/algorithm.ts";
import { readingOf } from "../../stores/store.ts";
import { pauseMs } from "../backoff.ts";
import { allowTheSame, type Check, refuses, type Verdict } from "../check.ts";

const MAX_MEMORIES = 8;

/** A slot can be freed at any moment, so its refusal is kept only long enough to blunt a flood. */
export const SLOT_REFUSAL_MS = 50;

/** A key that this isolate has refused this often in a row is flooding. */
const FLOOD_REFUSALS = 4;

/** All the isolates together ask about a flooded key as often as its limit could admit, but within these rates. */
const FEWEST_ASKS_PER_SECOND = 20;
const MOST_ASKS_PER_SECOND = 250;
const LONGEST_FLOOD_PAUSE_MS = 10_000;

/** This counter's verdict in a group that was refused. The counter itself may have had room. */
interface Memory {
  readonly verdict: Verdict;
  readonly answeredAtMs: number;
  /** Timed from the question, not the answer, so that a slow reply cannot prolong a refusal. */
  readonly refusedUntilMs: number;
  askAgainAtMs: number;
  timesAsked: number;
}

/** How long to leave the store alone, so that a flood through many isolates does not overload it with questions. */
function floodPauseMs({ check: { meter, cost }, reading: { callers = 1 } }: Verdict): number {
  const admissionsPerSecond = (meter.limit * 1_000) / meter.windowMs / Math.max(1, cost);
  const asksPerSecond = Math.min(
    MOST_ASKS_PER_SECOND,
    Math.max(FEWEST_ASKS_PER_SECOND, 2 * admissionsPerSecond),
  );
  if (callers <= FEWEST_ASKS_PER_SECOND) return 0;
  return Math.min(LONGEST_FLOOD_PAUSE_MS, (callers * 1_000) / asksPerSecond) * (0.5 + Math.random() / 2);
}

const NONE: readonly Memory[] = [];

function aged(check: Check, { verdict, answeredAtMs }: Memory, nowMs: number): Verdict {
  const { waitMs, remaining, resetMs } = verdict.reading;
  const elapsedMs = Math.max(0, nowMs - answeredAtMs);
  const reading = readingOf(Math.max(0, waitMs - elapsedMs), {
    remaining,
    resetMs: Math.max(0, resetMs - elapsedMs),
  });
  const { reason, isBanned }: Partial<Verdict> = waitMs > elapsedMs ? verdict : {};
  return { check, reading, source: "memory", reason, isBanned };
}

/**
 * One counter's refusals, repeated until their retry time so that a flood costs the store almost nothing.
 * The store is still asked now and then, in case a reset or a refund has made room.
 */
export class Refusals {
  #memories = NONE;
  #refusedInARow = 0;

  learn(given: Verdict, askedAtMs: number, nowMs: number): void {
    const { check, reading, reason } = given;
    const isFlood =
      given.reading.outcome === "wait" && refuses(given) && ++this.#refusedInARow >= FLOOD_REFUSALS;
    const crowdPauseMs = Math.round(floodPauseMs(given));
    const quietMs = isFlood ? crowdPauseMs : 0;
    const verdict = quietMs > reading.waitMs ? { ...given, reading: { ...reading, waitMs: quietMs } } : given;
    const earlier = this.#find(check);
    const timesAsked = earlier && nowMs < earlier.refusedUntilMs ? earlier.timesAsked : 0;
    const forMs = holdsSlots(check.meter) && reason !== "banned" ? SLOT_REFUSAL_MS : reading.waitMs;
    const memory = {
      verdict,
      answeredAtMs: nowMs,
      refusedUntilMs: refuses(verdict) ? askedAtMs + Math.max(forMs, quietMs) : 0,
      askAgainAtMs: nowMs + Math.max(pauseMs(timesAsked), crowdPauseMs),
      timesAsked,
    };
    this.#memories = [...this.#memories.filter((other) => other !== earlier).slice(1 - MAX_MEMORIES), memory];
  }

  clear(): void {
    this.#memories = NONE;
    this.#refusedInARow = 0;
  }

  /** The last verdict on the same check, as it would read now. */
  recall(check: Check, nowMs: number): Verdict | undefined {
    const memory = this.#find(check);
    return memory && aged(check, memory, nowMs);
  }

  /** Whether the check is still refused, and it is not yet time to ask again. */
  isFresh(check: Check, nowMs: number): boolean {
    const memory = this.#find(check);
    return memory !== undefined && nowMs < Math.min(memory.refusedUntilMs, memory.askAgainAtMs);
  }

  recallIfFresh(check: Check, nowMs: number): Verdict | undefined {
    return this.isFresh(check, nowMs) ? this.recall(check, nowMs) : undefined;
  }

  noteRepeated(): void {
    this.#refusedInARow++;
  }

  noteAsking(check: Check, nowMs: number): void {
    const memory = this.#find(check);
    if (memory && nowMs < memory.refusedUntilMs) memory.askAgainAtMs = nowMs + pauseMs(++memory.timesAsked);
  }

  /** For when the store cannot be asked: a ban, or a refusal of this cost or a smaller one, that has not run out. */
  unexpired(check: Check, nowMs: number): Verdict | undefined {
    const covers = ({ check: refused, reason }: Verdict): boolean =>
      reason === "banned" || (refused.cost <= check.cost && allowTheSame(refused.meter, check.meter));
    const [longest] = this.#memories
      .filter(({ verdict, refusedUntilMs }) => nowMs < refusedUntilMs && covers(verdict))
      .sort((a, b) => b.refusedUntilMs - a.refusedUntilMs);
    return longest && { ...aged(check, longest, nowMs), source: "policy" };
  }

  #find({ cost, meter }: Check): Memory | undefined {
    return this.#memories.find(
      ({ verdict: { check } }) => check.cost === cost && allowTheSame(check.meter, meter),
    );
  }
}
