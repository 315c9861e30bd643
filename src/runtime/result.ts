import type { SheddingVerdict } from "../features/shedding.ts";
import { refuses, wouldRefuse } from "../limiter/check.ts";
import { RETRY_HINT_MS } from "../limiter/counters/fallback.ts";
import { type Result, resultOf } from "../limiter/result.ts";
import type { Rejection } from "../rules/request/rejection.ts";
import { NEVER_MS } from "../stores/store.ts";

/** The limiter's result for a request, with what was decided about it apart from any count. */
export interface RequestResult extends Omit<Result, "reason"> {
  readonly reason: Result["reason"] | Rejection["reason"] | "shed";
  readonly rejection?: Rejection;
  /** One for each adaptive rule that it met. */
  readonly shedding?: readonly SheddingVerdict[];
}

export const NO_RULE_APPLIES: RequestResult = resultOf([]);

const UNAVAILABLE = { ...NO_RULE_APPLIES, outcome: "unavailable", waitMs: RETRY_HINT_MS } as const;
const NEVER = { ...NO_RULE_APPLIES, outcome: "never", waitMs: NEVER_MS } as const;

export const rejected = (rejection: Rejection): RequestResult => ({
  ...(rejection.status === 503 ? UNAVAILABLE : NEVER),
  reason: rejection.reason,
  rejection,
});

export const shed = (shedding: readonly SheddingVerdict[]): RequestResult => ({
  ...UNAVAILABLE,
  reason: "shed",
  shedding,
});

export const sheds = ({ rule, isShed }: SheddingVerdict): boolean => isShed && !rule.spec.shadow;

export const wouldShed = ({ rule, isShed }: SheddingVerdict): boolean => isShed && rule.spec.shadow;

/** A request that gives several keys meets a rule several times, and the rule is named once. */
export function namesOf(rules: readonly { readonly name: string }[]): string[] {
  const names = rules.map(({ name }) => name);
  return names.length > 1 ? [...new Set(names)] : names;
}

type RuleIn = (RequestResult["verdicts"][number]["check"] | SheddingVerdict)["rule"];

export const refusingRules = ({ verdicts, shedding = [] }: RequestResult): RuleIn[] => [
  ...verdicts.filter(refuses).map(({ check }) => check.rule),
  ...shedding.filter(sheds).map(({ rule }) => rule),
];

/** The shadow rules that would have refused. */
export function shadowRefusals({ verdicts, shedding }: RequestResult): RuleIn[] {
  const rules: RuleIn[] = [];
  for (const verdict of verdicts) if (wouldRefuse(verdict)) rules.push(verdict.check.rule);
  for (const verdict of shedding ?? []) if (wouldShed(verdict)) rules.push(verdict.rule);
  return rules;
}
