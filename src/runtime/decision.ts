import type { Reason } from "../limiter/check.ts";
import { isInMargin, type Outcome, outcomeOf, remainingOf, wouldRefuse } from "../limiter/outcome.ts";
import type { Rejection } from "../rules/request/rejection.ts";
import { type Fields, namesOf, statedLimit } from "./limit-fields.ts";

/** What users see of a decision, in the middleware and through the service binding alike. */
export interface Decision {
  readonly success: boolean;
  /** The tightest rule, which the next three fields describe. All four are null if no rule applied. */
  readonly rule: string | null;
  readonly limit: number | null;
  readonly remaining: number | null;
  /** Until the whole limit is available again. */
  readonly resetMs: number | null;
  /** 0 on success, and null when no wait will help. */
  readonly retryAfterMs: number | null;
  /** How long the request was held, by a `leaky-bucket` rule or one with `wait`. */
  readonly delayMs: number;
  /** The limit fields for a response, Retry-After included. */
  readonly headers: Fields;
  readonly reason?: Reason | Rejection["reason"];
  /** The store did not answer, so the rule's `onStoreError` decided. */
  readonly degraded: boolean;
  /** The rules that admitted it only by their soft margin. */
  readonly overLimit: readonly string[];
  /** The shadow rules that would have refused. */
  readonly shadowRefused: readonly string[];
}

export function decisionOf(outcome: Outcome, headers: Fields): Decision {
  const { success, verdicts, retryAfterMs, delayMs, waitedMs, reason, degraded } = outcome;
  const shown = outcome.tightest ?? verdicts.find(({ check }) => check.limit.role === "quota");
  const quota = shown?.check.limit.role === "quota" ? shown : undefined;
  return {
    success,
    rule: shown?.check.limit.name ?? null,
    limit: quota ? statedLimit(quota.check) : null,
    remaining: quota ? remainingOf(quota) : null,
    resetMs: quota?.reading.resetMs ?? null,
    retryAfterMs,
    delayMs: delayMs + waitedMs,
    headers,
    degraded,
    overLimit: success ? namesOf(verdicts.filter(isInMargin)) : [],
    shadowRefused: namesOf(verdicts.filter(wouldRefuse)),
    ...(reason && { reason }),
  };
}

/** Where no rule applies. */
export const NO_DECISION: Decision = decisionOf(outcomeOf([]), {});

/** Of two middlewares' decisions, the one that the headers will show. */
export function tighter(earlier: Decision | undefined, later: Decision): Decision {
  const leftOf = ({ remaining }: Decision): number => remaining ?? Number.POSITIVE_INFINITY;
  return earlier && later.success && leftOf(earlier) < leftOf(later) ? earlier : later;
}
