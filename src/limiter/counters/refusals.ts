import { holdsSlots } from "../../algorithms/algorithm.ts";
import { readingOf } from "../../stores/store.ts";
import { pauseMs } from "../backoff.ts";
import { allowTheSame, type Check, refuses, type Verdict } from "../check.ts";

const MAX_MEMORIES = 8;

/** A slot can be freed at any moment, so its refusal is kept only long enough to blunt a flood. */
export const SLOT_REFUSAL_MS = 50;

/** This counter's verdict in a group that was refused. The counter itself may have had room. */
interface Memory {
  readonly verdict: Verdict;
  readonly answeredAtMs: number;
  /** Timed from the question, not the answer, so that a slow reply cannot prolong a refusal. */
  readonly refusedUntilMs: number;
  askAgainAtMs: number;
  timesAsked: number;
}

const NONE: readonly Memory[] = [];

function aged(check: Check, { verdict, answeredAtMs }: Memory, nowMs: number): Verdict {
  const { waitMs, remaining, resetMs } = verdict.reading;
  const elapsedMs = Math.max(0, nowMs - answeredAtMs);
  const reading = readingOf(Math.max(0, waitMs - elapsedMs), {
    remaining,
    resetMs: Math.max(0, resetMs - elapsedMs),
  });
  return { check, reading, source: "memory", reason: waitMs > elapsedMs ? verdict.reason : undefined };
}

/**
 * One counter's refusals, repeated until their retry time so that a flood costs the store almost nothing.
 * The store is still asked now and then, in case a reset or a refund has made room.
 */
export class Refusals {
  #memories = NONE;

  learn(verdict: Verdict, askedAtMs: number, nowMs: number): void {
    const { check, reading, reason } = verdict;
    const earlier = this.#find(check);
    const timesAsked = earlier && nowMs < earlier.refusedUntilMs ? earlier.timesAsked : 0;
    const forMs = holdsSlots(check.meter) && reason !== "banned" ? SLOT_REFUSAL_MS : reading.waitMs;
    const memory = {
      verdict,
      answeredAtMs: nowMs,
      refusedUntilMs: refuses(verdict) ? askedAtMs + forMs : 0,
      askAgainAtMs: nowMs + pauseMs(timesAsked),
      timesAsked,
    };
    this.#memories = [...this.#memories.filter((other) => other !== earlier).slice(1 - MAX_MEMORIES), memory];
  }

  clear(): void {
    this.#memories = NONE;
  }

  /** The last verdict on the same check, as it would read now. */
  recall(check: Check, nowMs: number): Verdict | undefined {
    const memory = this.#find(check);
    return memory && aged(check, memory, nowMs);
  }

  /** Whether the check is still refused, and it is not yet time to ask again. */
  stands(check: Check, nowMs: number): boolean {
    const memory = this.#find(check);
    return memory !== undefined && nowMs < Math.min(memory.refusedUntilMs, memory.askAgainAtMs);
  }

  recent(check: Check, nowMs: number): Verdict | undefined {
    return this.stands(check, nowMs) ? this.recall(check, nowMs) : undefined;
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
