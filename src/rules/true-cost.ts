import type { Check } from "../limiter/check.ts";
import { ruleOf } from "./rule.ts";
import type { RuleSpec } from "./schema/rule.ts";
import { MAX_AMOUNT } from "./schema/values.ts";

/** What has become known about a request since it was admitted. */
export interface Exchange {
  /** Absent if the client left first. */
  response?: { readonly status: number; readonly headers: Pick<Headers, "get" | "has"> };
  requestBytes?: number;
  responseBytes?: number;
}

function counts(
  { status: wanted, header }: NonNullable<RuleSpec["count"]>,
  { status, headers }: NonNullable<Exchange["response"]>,
): boolean {
  const hasStatus = wanted?.some(
    (pattern) => pattern === `${status}` || pattern === `${Math.floor(status / 100)}xx`,
  );
  return hasStatus || (header !== undefined && headers.has(header));
}

/** Where it cannot be known, the estimate stands: a client that hangs up must not make a guess free. */
export function trueCost(check: Check, { response, requestBytes, responseBytes }: Exchange): number {
  const { cost, count } = ruleOf(check).spec;
  if (count && response && !counts(count, response)) return 0;
  if (cost === "request-bytes") return requestBytes ?? check.cost;
  if (cost === "response-bytes") return responseBytes ?? check.cost;
  const reported = typeof cost === "object" ? response?.headers.get(cost.header) : undefined;
  return reported && /^\d+(\.\d+)?$/.test(reported)
    ? Math.min(Math.ceil(Number(reported)), MAX_AMOUNT)
    : check.cost;
}
