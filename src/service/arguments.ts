import * as v from "valibot";
import type { Check } from "../limiter/check.ts";
import type { Hold } from "../limiter/hold.ts";
import { digest } from "../rules/digest.ts";
import { keyFor } from "../rules/keys.ts";
import { readLimit } from "../rules/policy.ts";
import { type Rule, ruleOf } from "../rules/rule.ts";
import type { RuleSet } from "../rules/rule-set.ts";
import {
  anything,
  checked,
  invalid,
  isMapping,
  mapping,
  parsed,
  readBillingDay,
  readCost,
  shown,
} from "../rules/schema/values.ts";
import { REGIONS, type Region } from "../stores/placement.ts";
import { counterKey, type Ticket } from "../stores/store.ts";
import { parseSubject, type Subject } from "../stores/subject.ts";
import type { Costs, LimitRequest, LimitRequests, Props, WaitOptions } from "./api.ts";
import { readHoldId } from "./hold-id.ts";

const MAX_KEY_CHARS = 4_096;
const MAX_LIMITS_PER_CALL = 32;
const MAX_TIMEOUT_MS = 600_000;

/** No message repeats the text, which may be a secret. */
function readText(value: unknown): string | Error {
  if (typeof value !== "string" || value === "") return new Error("must be a string that is not empty");
  return value.length > MAX_KEY_CHARS ? new Error(`must be at most ${MAX_KEY_CHARS} characters long`) : value;
}

/** What the others may be depends on the rule. */
const requestSchema = mapping({
  rule: anything,
  policy: anything,
  key: anything,
  cost: anything,
  delta: anything,
  region: anything,
  priority: anything,
  billingDate: v.optional(parsed(readBillingDay)),
  plan: v.optional(parsed(readText)),
  idempotencyKey: v.optional(parsed(readText)),
} satisfies Record<keyof LimitRequest, unknown>);

const optionsSchema = mapping({
  timeoutMs: v.optional(
    parsed((input) =>
      typeof input === "number" && input >= 0 && input <= MAX_TIMEOUT_MS
        ? Math.floor(input)
        : invalid(`from 0 to ${MAX_TIMEOUT_MS}`, input),
    ),
  ),
});

type Request = Omit<LimitRequest, "billingDate"> & { readonly billingDate?: number };

/** A call's requests, with what its binding fixes laid over each. */
function requestsIn(input: LimitRequests, { namespace: _, methods: __, ...fixed }: Props): Request[] {
  const requests: readonly LimitRequest[] = Array.isArray(input) ? input : [input];
  if (requests.length > MAX_LIMITS_PER_CALL)
    throw new TypeError(`A list may have at most ${MAX_LIMITS_PER_CALL} limits.`);
  return requests.map(
    (request) =>
      checked(requestSchema, isMapping(request) ? { ...request, ...fixed } : request, "argument") as Request,
  );
}

function readRule(rules: RuleSet, { rule: name, policy }: Pick<Request, "rule" | "policy">): Rule {
  if ((name === undefined) === (policy === undefined))
    throw new TypeError("Name a rule or give a policy, but not both, in the call or in the binding's props.");
  if (name === undefined) return rules.forPolicy(policy);
  const rule = rules.named(name);
  if (rule) return rule;
  const isAdaptive = rules.adaptive.some((each) => each.name === name);
  throw new TypeError(
    isAdaptive ? `Rule ${shown(name)} is adaptive, so it counts no keys.` : `Unknown rule ${shown(name)}.`,
  );
}

/** Gives the key that a request with these values would have, so both reach the same counter. */
function readKey(rules: RuleSet, { spec }: Rule, given: unknown): string {
  const values: unknown[] =
    spec.key[0]?.kind === "global" ? ["global"] : Array.isArray(given) ? given : [given];
  if (values.length !== spec.key.length) {
    const expected = spec.key.length === 1 ? "one string" : `a list of ${spec.key.length} strings`;
    throw new TypeError(`The key for rule ${shown(spec.name)} must be ${expected}.`);
  }
  const fault = values.map(readText).find((text) => text instanceof Error);
  if (fault) throw new TypeError(`The key ${fault.message}.`);
  const key = keyFor(spec, values as string[], rules.config.ipv6Prefix);
  if (key) return key;
  throw new TypeError(
    "The key must be an IP address, since the rule has key: ip. For other keys use key: caller.",
  );
}

/** Other rules have one count for all regions, so for them a region changes nothing. */
function readRegion({ name, placement }: Rule, region: Region | undefined): Region | undefined {
  if (placement?.kind !== "regional" || (region && REGIONS.includes(region))) return region;
  throw new TypeError(`Rule ${shown(name)} is regional, so the region must be one of ${REGIONS.join(", ")}.`);
}

/** Undefined for a key that has no limit. */
function readCheck(rule: Rule, subject: Subject, request: Request): Check | undefined {
  const { policy, plan, priority, billingDate, region, delta = rule.cost, cost = delta } = request;
  if (billingDate !== undefined && rule.spec.window !== "month")
    throw new TypeError("A billingDate needs a rule with window: month.");
  if (priority !== undefined && !(Number.isInteger(priority) && rule.spec.priorities?.[priority - 1]))
    throw new TypeError(`Rule ${shown(rule.name)} has no priority ${shown(priority)}.`);
  return rule.checkFor(subject, readCost(cost), {
    limit: policy && readLimit(rule.spec, policy.limit),
    plan,
    priority: priority && priority - 1,
    billingDay: billingDate,
    region: readRegion(rule, region),
  });
}

/** One request or a list of them, with the ticket that their idempotency key stands for. Throws a TypeError. */
export function readCall(
  rules: RuleSet,
  input: LimitRequests,
  props: Props,
): { checks: Check[]; named: Rule[]; ticket?: Ticket } {
  const requests = requestsIn(input, props);
  const named = requests.map((request) => readRule(rules, request));
  const checks = requests.flatMap((request, index) => {
    const rule = named[index] as Rule;
    return (
      readCheck(rule, { namespace: props.namespace, key: readKey(rules, rule, request.key) }, request) ?? []
    );
  });
  const counters = checks.map(({ subject, meter }) => counterKey(subject, meter));
  if (new Set(counters).size < checks.length)
    throw new TypeError("A list may name each rule and key only once.");
  const keys = requests.flatMap(({ idempotencyKey }) => idempotencyKey ?? []);
  if (keys.length === 0) return { checks, named };
  if (props.cost !== undefined)
    throw new TypeError("This binding's props fix the cost, which an idempotencyKey would waive.");
  const id = digest([keys, counters.map((counter, index) => `${counter} ${checks[index]?.cost}`).sort()]);
  return { checks, named, ticket: { id, idempotent: true } };
}

/** Whether `readCall` would find an idempotency key. It needs no rules, and leaves mistakes to that. */
export const isIdempotent = (input: LimitRequests, props: Props): boolean =>
  [props, input]
    .flat()
    .some((each) => isMapping(each) && (each as LimitRequest).idempotencyKey !== undefined);

/** The counters that a reset reaches. */
export const readReset = (rules: RuleSet, input: LimitRequests, props: Props): Check[] =>
  requestsIn(input, props).flatMap((request) => {
    const rule = readRule(rules, request);
    const region = request.region && readRegion(rule, request.region);
    return rule.countersOf({ region, namespace: props.namespace, key: readKey(rules, rule, request.key) });
  });

/** A hold with its true costs in place of its estimates. Undefined if no limit applied, so that nothing is held. */
export function readHold(rules: RuleSet, id: string, costs: Costs, props: Props): Hold | undefined {
  const { hold, ruleNames } = readHoldId(rules, id);
  if (!isMapping(costs))
    throw new TypeError("The costs must be an object of rule names and costs, such as { tokens: 812 }.");
  const unknown = Object.keys(costs).find((name) => !ruleNames.includes(name));
  if (unknown !== undefined) throw new TypeError(`Rule ${shown(unknown)} is not part of this reservation.`);
  if (hold?.checks.some((check) => !isInReach(rules, check, props)))
    throw new TypeError("This reservation is outside what this binding's props allow.");
  const costOf = ({ rule: { name }, cost }: Check): number =>
    readCost(props.cost ?? (Object.hasOwn(costs, name) ? costs[name] : cost));
  return hold && { ...hold, checks: hold.checks.map((check) => ({ ...check, cost: costOf(check) })) };
}

function isInReach(rules: RuleSet, check: Check, props: Props): boolean {
  const rule = ruleOf(check);
  const { spec } = (props.rule ?? props.policy) === undefined ? rule : readRule(rules, props);
  const { namespace, key } = parseSubject(check.subject);
  return (
    spec.name === rule.name &&
    !spec.inline === !rule.spec.inline &&
    namespace === props.namespace &&
    (props.key === undefined || key === readKey(rules, rule, props.key))
  );
}

export const readTimeoutMs = (options: WaitOptions = {}): number | undefined =>
  checked(optionsSchema, options, "options").timeoutMs;
