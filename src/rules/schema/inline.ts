import type { AlgorithmName } from "../../algorithms/algorithm.ts";
import type { Jurisdiction, Placement, Region } from "../../stores/placement.ts";
import type { StoreName } from "../../stores/store.ts";
import { parseConfig } from "./parse.ts";
import type { RuleSpec } from "./rule.ts";
import { anything, checked, mapping } from "./values.ts";

/** The fields of a rule that say how much is allowed, for a limit that is written in code. */
export interface InlinePolicy {
  /** Policies with the same name, algorithm and window share their counters. */
  readonly name: string;
  /** 0 refuses everything. */
  readonly limit: number | "unlimited";
  /** Such as "10s", "1m" or "1d". Only `concurrency` needs none. */
  readonly window?: string;
  readonly algorithm?: AlgorithmName;
  readonly burst?: number;
  readonly warmup?: string;
  readonly maxWait?: string;
  readonly timeZone?: string;
  readonly shadow?: boolean;
  readonly store?: StoreName;
  readonly onStoreError?: RuleSpec["onStoreError"];
  readonly consistency?: RuleSpec["consistency"];
  readonly placement?: Placement["kind"];
  readonly shards?: number;
  readonly region?: Region;
  readonly jurisdiction?: Jurisdiction;
}

/** The values are checked as a rule's are. */
const policyFields = mapping({
  name: anything,
  limit: anything,
  window: anything,
  algorithm: anything,
  burst: anything,
  warmup: anything,
  maxWait: anything,
  timeZone: anything,
  shadow: anything,
  store: anything,
  onStoreError: anything,
  consistency: anything,
  placement: anything,
  shards: anything,
  region: anything,
  jurisdiction: anything,
} satisfies Record<keyof InlinePolicy, unknown>);

/** Throws a TypeError. */
export function parsePolicy(policy: unknown, defaultStore: StoreName): RuleSpec {
  const fields = checked(policyFields, policy, "policy");
  if (fields.algorithm === "adaptive") throw new TypeError("A policy cannot be adaptive.");
  try {
    const [spec] = parseConfig([{ key: "caller", store: defaultStore, ...fields }], "policy").rules;
    return { ...(spec as RuleSpec), inline: policy as object };
  } catch (error) {
    throw new TypeError((error as Error).message);
  }
}
