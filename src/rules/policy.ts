import type { AlgorithmName, Policy } from "../algorithms/algorithm.ts";
import { MAX_LOG_LIMIT } from "../algorithms/sliding-log.ts";
import { TICKET_LIFE_MS } from "../stores/store.ts";
import type { Allowance } from "./meter.ts";
import type { RuleSpec } from "./schema/rule.ts";
import { DAY_MS, MAX_AMOUNT, readWholeNumber } from "./schema/values.ts";

const DEFAULT_MAX_WAIT_MS = 30_000;

/** Stands for a month wherever one length is needed, as in the RateLimit-Policy field. */
const NOMINAL_MONTH_MS = 30 * DAY_MS;

const ALGORITHMS_BY_FIELD: Readonly<Partial<Record<keyof RuleSpec, readonly AlgorithmName[]>>> = {
  burst: ["token-bucket", "leaky-bucket"],
  warmup: ["token-bucket"],
  maxWait: ["leaky-bucket"],
  timeZone: ["fixed-window"],
  billingDate: ["fixed-window"],
};

export const UPSTASH_ALGORITHMS: readonly AlgorithmName[] = [
  "token-bucket",
  "sliding-window",
  "sliding-log",
  "fixed-window",
];

export type Contradiction = [field: keyof RuleSpec, complaint: string];

/** The fields of a rule that are each valid, but do not suit its algorithm. */
export function* policyContradictions(spec: RuleSpec): Generator<Contradiction> {
  const { algorithm, window } = spec;
  for (const [field, suited] of Object.entries(ALGORITHMS_BY_FIELD) as [keyof RuleSpec, AlgorithmName[]][]) {
    if (spec[field] !== undefined && !suited.includes(algorithm)) {
      yield [field, `needs algorithm: ${suited.join(" or ")}, not ${algorithm}`];
    }
  }
  // A slot cannot outlive the ticket by which it is freed.
  if (algorithm === "concurrency" && (Number(window) < 1_000 || Number(window) > TICKET_LIFE_MS)) {
    yield ["window", "must be from 1s to 1h for concurrency"];
  }
  if (window === "month" && algorithm !== "fixed-window") {
    yield ["window", "can be a month only with algorithm: fixed-window; otherwise write 30d"];
  }
  if (spec.timeZone && window !== "month" && window !== DAY_MS)
    yield ["timeZone", "needs window: day or month"];
  if (spec.billingDate && window !== "month") yield ["billingDate", "needs window: month"];
  if ((algorithm === "sliding-log" || algorithm === "concurrency") && Number(spec.limit) > MAX_LOG_LIMIT) {
    const alternative = algorithm === "sliding-log" ? "; strict-window has no such cap" : "";
    yield ["limit", `must be at most ${MAX_LOG_LIMIT} for ${algorithm}${alternative}`];
  }
  if (spec.store === "upstash" && !UPSTASH_ALGORITHMS.includes(algorithm)) {
    yield ["store", `upstash offers only ${UPSTASH_ALGORITHMS.join(", ")}, not ${algorithm}`];
  }
}

/** Reads a limit that code has given for one request. Throws a TypeError. */
export function readLimit(spec: RuleSpec, given: unknown): number | "unlimited" {
  if (given === "unlimited") return given;
  const limit = readWholeNumber(given, 0, MAX_AMOUNT);
  if (limit instanceof Error) throw new TypeError(`The limit ${limit.message}. For none, give "unlimited".`);
  const [fault] = limit > MAX_LOG_LIMIT ? policyContradictions({ ...spec, limit }) : [];
  if (fault) throw new TypeError(`The ${fault.join(" ")}.`);
  return limit;
}

export const windowMsOf = ({ window }: RuleSpec): number => (window === "month" ? NOMINAL_MONTH_MS : window);

export function policyOf(spec: RuleSpec, { limit, burst = limit, billingDay }: Allowance): Policy {
  const { algorithm, window, timeZone } = spec;
  const policy = { algorithm, limit, windowMs: windowMsOf(spec) };
  if (algorithm === "token-bucket") return { ...policy, burst, warmupMs: spec.warmup };
  if (algorithm === "leaky-bucket")
    return { ...policy, burst, maxWaitMs: spec.maxWait ?? DEFAULT_MAX_WAIT_MS };
  if (window === "month")
    return {
      ...policy,
      calendar: { timeZone: timeZone ?? "UTC", billingDay: billingDay ?? spec.billingDate ?? 1 },
    };
  return timeZone ? { ...policy, calendar: { timeZone } } : policy;
}
