// Judges one client's decisions by the definitions of the algorithms, with none of the product's code.

import { type Admission, type Limit, peakUse } from "../simulation/peak-use.ts";

/** `atMs` is when it was answered. */
export interface Decision extends Admission {
  readonly admitted: boolean;
  readonly limits: readonly Limit[];
}

export interface Judgement {
  /** The refusals for which every limit had room, given what was really admitted. */
  readonly refusedUnder: readonly Decision[];
  /** The most that was in use of any limit, as a share of it. Above 1 is over. */
  readonly peak: number;
}

const sentAtMs = ({ atMs, waitedMs }: Admission): number => atMs - waitedMs;

/** How much of an admission still counts at `nowMs`, in milliseconds of the window, so that sums are exact. */
function weightMs({ atMs }: Admission, { algorithm, windowMs }: Limit, nowMs: number): number {
  if (algorithm === "sliding-log") return atMs > nowMs - windowMs ? windowMs : 0;
  const turns = Math.floor(nowMs / windowMs) - Math.floor(atMs / windowMs);
  if (turns <= 0) return windowMs;
  return turns === 1 && algorithm === "sliding-window" ? windowMs - (nowMs % windowMs) : 0;
}

/** The store saw each request between its sending and its answer. One in flight beside the refusal counts. */
function hadRoom(refusal: Decision, admissions: readonly Admission[], limit: Limit): boolean {
  if (!["sliding-window", "fixed-window", "sliding-log"].includes(limit.algorithm))
    throw new Error(`There is no oracle for ${limit.algorithm}.`);
  let usedMs = 0;
  for (const admission of admissions) {
    if (sentAtMs(admission) <= refusal.atMs) usedMs += weightMs(admission, limit, sentAtMs(refusal));
  }
  return usedMs <= (limit.limit - 1) * limit.windowMs;
}

/** Takes one client's decisions, in the order of their answers. */
export function judge(decisions: readonly Decision[]): Judgement {
  const admissions = new Map<Limit, Decision[]>();
  for (const decision of decisions) {
    for (const limit of decision.admitted ? decision.limits : []) {
      if (!admissions.get(limit)?.push(decision)) admissions.set(limit, [decision]);
    }
  }
  return {
    refusedUnder: decisions.filter(
      (decision) =>
        !decision.admitted &&
        decision.limits.every((limit) => hadRoom(decision, admissions.get(limit) ?? [], limit)),
    ),
    peak: Math.max(
      0,
      ...Array.from(admissions, ([limit, admitted]) => peakUse(admitted, limit) / limit.limit),
    ),
  };
}
