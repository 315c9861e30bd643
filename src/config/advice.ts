import { capacity } from "../algorithms/algorithm.ts";
import { SHARED_PARTS } from "../rules/keys.ts";
import { policyOf } from "../rules/policy.ts";
import type { Config } from "../rules/schema/config.ts";
import { isCounting, type RuleSpec } from "../rules/schema/rule.ts";

/** Below this many requests a window, two counters can block for nearly twice as long as is meant. */
const SMALL_LIMIT = 10;

/** Remarks on rules that are valid but probably not what their author wants. */
export const adviceOn = (rules: Config["rules"]): string[] =>
  rules.flatMap((rule) => {
    const remarks = isCounting(rule) ? [...remarksOn(rule)] : [];
    if (rule.response?.redirect?.startsWith("/") && !rule.match)
      remarks.push("it matches its own redirect, which will loop; add an exception for that path");
    return remarks.map((remark) => `rule ${JSON.stringify(rule.name)}: ${remark}`);
  });

function* remarksOn(spec: RuleSpec): Generator<string> {
  const limit = Number(spec.limit);
  const policy = policyOf(spec, { limit, burst: spec.burst });
  if (limit === 0) yield "its limit is 0, so it refuses everything that it matches";
  else if (spec.algorithm === "sliding-window" && !spec.hasDefaultAlgorithm && limit < SMALL_LIMIT)
    yield `sliding-window resolves a limit of ${limit} poorly; with no algorithm it is counted exactly`;
  if (spec.store === "upstash")
    yield "it needs the secrets UPSTASH_REDIS_REST_URL and UPSTASH_REDIS_REST_TOKEN";
  const { windowMs, burst = limit, maxWaitMs = Number.POSITIVE_INFINITY } = policy;
  const depth = Math.floor((maxWaitMs * limit) / windowMs) + 1;
  if (depth < burst) yield `within maxWait its queue holds only ${depth}, not its burst of ${burst}`;
  if (spec.ban && spec.key.every(({ kind }) => kind === "body"))
    yield "anyone who knows this key can get its owner banned; add ip to the key";
  if (spec.ban && spec.key.every(({ kind }) => SHARED_PARTS.includes(kind)))
    yield "one client can get all who share this key banned; add ip to the key";
  if (limit > 0 && (typeof spec.cost === "number" ? spec.cost : (spec.estimate ?? 1)) > capacity(policy))
    yield "its cost is more than it can ever admit";
}
