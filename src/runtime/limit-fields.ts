import { capacity, holdsSlots } from "../algorithms/algorithm.ts";
import type { Check, Verdict } from "../limiter/check.ts";
import { remainingOf } from "../limiter/result.ts";
import type { Config } from "../rules/schema/config.ts";
import type { RequestResult } from "./result.ts";

/** Response headers, by name. */
export type Fields = Record<string, string>;

export const wholeSeconds = (durationMs: number): number => Math.ceil(durationMs / 1_000);

/** The limit as users see it: a bucket's burst, and without the margin. */
export const statedLimit = ({ meter }: Check): number => capacity(meter) - (meter.margin ?? 0);

/** On a refusal the reset is the retry time, since Retry-After may not come before it. */
const resetSeconds = ({ reading }: Verdict): number =>
  wholeSeconds(reading.outcome === "never" ? reading.resetMs : reading.waitMs || reading.resetMs);

/** The limit fields of a response, in the chosen families. Shadow rules are never shown, and a ban has no balance. */
export function limitFields(
  { outcome, waitMs, reason, tightest, verdicts }: RequestResult,
  { headers: families, jitter = 0 }: Pick<Config, "headers" | "jitter">,
): Fields {
  const fields: Fields = {};
  const canRetry = outcome === "wait" || outcome === "unavailable";
  const retryAfter = canRetry ? `${wholeSeconds(waitMs + Math.random() * jitter)}` : undefined;
  if (retryAfter) fields["Retry-After"] = retryAfter;
  if (!tightest || reason === "banned") return fields;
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
      const { rule, meter } = verdict.check;
      if (meter.shadow) continue;
      // A name is printable ASCII, for which JSON and Structured Fields quote alike.
      const item = `${policies && ", "}${JSON.stringify(rule.name)}`;
      const unit = holdsSlots(meter) ? 'qu="concurrent-requests"' : `w=${wholeSeconds(meter.windowMs)}`;
      policies += `${item};q=${Math.round((meter.limit * statedLimit(verdict.check)) / (capacity(meter) || 1))};${unit}`;
      balances += `${item};r=${remainingOf(verdict)};t=${resetSeconds(verdict)}`;
    }
    fields["RateLimit-Policy"] = policies;
    fields.RateLimit = balances;
  }
  return fields;
}
