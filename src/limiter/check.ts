import type { Ban } from "../stores/ban.ts";
import type { Placement } from "../stores/placement.ts";
import type { Item, Meter, Reading, StoreName } from "../stores/store.ts";

/** Where a rule's records are kept. A store with no objects to choose from has no placement. */
export interface Location {
  readonly store: StoreName;
  readonly placement?: Placement;
}

/** What the limiter needs to know of a rule. */
export interface CountingRule extends Location {
  readonly name: string;
  /** Its name in the logs and the numbers. */
  readonly reportedName: string;
  readonly consistency: "exact" | "leased" | "eventual";
  /** What a leased rule takes: loans that last for the window, leases that last for seconds, or both. */
  readonly lending: "loans" | "leases" | "loans-and-leases";
  readonly onStoreError: "local" | "allow" | "deny";
  /** Whether it guards against floods from one address, where a rough count is better than refusing everyone. */
  readonly isFloodGuard: boolean;
  /** How long a request may wait for room before it is refused. */
  readonly waitMs: number;
  /** Whether an admission is held open, to free a slot or to correct its cost. */
  readonly settlesLater: boolean;
  /** How many clients share one key, as a rank: groups are charged from the narrowest to the widest. */
  readonly width: number;
  readonly ban?: Ban;
}

/** One cost to put to one counter. `Rule` makes them all. */
export interface Check extends Item {
  readonly rule: CountingRule;
  readonly subject: string;
  /** Names the counter in this isolate's cache. */
  readonly cacheKey: string;
  /** Set where an operator has banned the key. */
  readonly bannedUntilMs?: number;
}

/** Checks that one atomic store operation decides. They share a subject and a location, and there is at least one. */
export type Group = readonly Check[];

/** Why a cost was refused, when that is not simply that the limit is spent. */
export type Reason = "cost-exceeds-limit" | "store-unavailable" | "store-overloaded" | "banned";

/** The answer to one check. */
export interface Verdict {
  readonly check: Check;
  readonly reading: Reading;
  /**
   * Who answered. `memory` is a refusal that needed no call. `local-count` and `policy` stand in for a store
   * that failed, with a count in this isolate and without one.
   */
  readonly source: "store" | "memory" | "lease" | "mirror" | "local-count" | "policy";
  readonly reason?: Reason;
  /** Its rule has banned the key. That is the `reason` only if the ban outlasts the wait for the limit. */
  readonly isBanned?: boolean;
  /** Undoes an admission from a lease or a mirror. */
  readonly giveBack?: () => void;
}

/** Whether it stops the request. A shadow rule stops nothing, but an operator's ban under one does. */
export const refuses = ({ check, reading, reason }: Verdict): boolean =>
  reading.outcome !== "admitted" && (!check.meter.shadow || reason === "banned");

export const wouldRefuse = (verdict: Verdict): boolean =>
  verdict.reading.outcome !== "admitted" && !refuses(verdict);

export const isDegraded = ({ source }: Verdict): boolean => source === "local-count" || source === "policy";

/** Clients of one counter may be allowed different amounts, by their plan or their priority. */
export const allowTheSame = (a: Meter, b: Meter): boolean =>
  a === b ||
  (a.terms === b.terms && a.keep === b.keep && a.shadow === b.shadow && a.maxWaitMs === b.maxWaitMs);
