import { capacity, holdsSlots } from "../algorithms/algorithm.ts";
import type { Check, Verdict } from "../limiter/check.ts";
import { type Outcome, refuses, remainingOf } from "../limiter/outcome.ts";
import type { Config } from "../rules/schema/config.ts";

export type Fields = Record<string, string>;

export const wholeSeconds = (durationMs: number): number => Math.ceil(durationMs / 1_000);

/** The limit as users see it: a bucket's burst, and without the margin. */
export const statedLimit = ({ limit, meter }: Check): number => capacity(meter) - limit.margin;

/** On a refusal the reset is the retry time, since Retry-After may not come before it. */
const resetSeconds = ({ reading }: Verdict): number => wholeSeconds(reading.waitMs || reading.resetMs);

/** The limit fields of a response, in the chosen families. Shadow rules are never shown. */
export function limitFields(
  { tightest, verdicts, retryAfterMs }: Outcome,
  { headers: families, jitter = 0 }: Config,
): Fields {
  const fields: Fields = {};
  if (!tightest) return fields;
  const retryAfter = retryAfterMs ? `${wholeSeconds(retryAfterMs + Math.random() * jitter)}` : undefined;
  if (retryAfter) fields["Retry-After"] = retryAfter;
  if (tightest.check.limit.role !== "quota") return fields;
  if (families.includes("x-ratelimit")) {
    fields["X-RateLimit-Limit"] = `${statedLimit(tightest.check)}`;
    fields["X-RateLimit-Remaining"] = `${remainingOf(tightest)}`;
    fields["X-RateLimit-Reset"] = `${resetSeconds(tightest)}`;
    if (retryAfter) fields["X-RateLimit-Retry-After"] = retryAfter;
  }
  if (families.includes("ietf")) {
    let policies = "";
    let balances = "";
    for (const verdict of verdicts) {
      const { limit, meter } = verdict.check;
      if (meter.shadow || limit.role !== "quota") continue;
      // A name is printable ASCII, for which JSON and Structured Fields quote alike.
      const item = `${policies && ", "}${JSON.stringify(limit.name)}`;
      const unit = holdsSlots(meter) ? 'qu="concurrent-requests"' : `w=${wholeSeconds(meter.windowMs)}`;
      policies += `${item};q=${Math.round((meter.limit * statedLimit(verdict.check)) / (capacity(meter) || 1))};${unit}`;
      balances += `${item};r=${remainingOf(verdict)};t=${resetSeconds(verdict)}`;
    }
    fields["RateLimit-Policy"] = policies;
    fields.RateLimit = balances;
  }
  return fields;
}

export const namesOf = (verdicts: readonly Verdict[]): string[] =>
  verdicts.length > 0 ? [...new Set(verdicts.map(({ check }) => check.limit.name))] : [];

export const violatedPolicies = ({ verdicts }: Outcome): string[] => namesOf(verdicts.filter(refuses));
