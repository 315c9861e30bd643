import { locationOf } from "../placement.ts";
import type { CounterShard } from "./counter-shard.ts";
import type { Debts } from "./debts.ts";

/** Keys move in the order of their subjects. These sort before and after every subject. */
export const FIRST = "";
export const LAST = "\x7f";

/** What an isolate adds to its call. Those of the first release add nothing. */
export interface Caller {
  /** A random number, by which an object tells how many isolates call it. */
  readonly id: number;
  /** The largest `shards` in its rules: how many objects a home should have at least, and how many legacy shards to look in. */
  readonly shards?: number;
  /** It has just found this object overloaded. */
  readonly sawOverload?: boolean;
  /** It is a legacy shard, which calls for isolates of the first release. */
  readonly isForwarded?: boolean;
  /** The legacy shard that kept the counters of this call, and has stopped serving them. */
  readonly via?: string;
}

/** Where to look for the subjects that an object did not answer for. */
export type Redirect =
  | { readonly to: "children"; readonly fanout: number; readonly upTo: string }
  | { readonly to: "parent" }
  | { readonly to: "legacy"; readonly after: string }
  | { readonly to: "home"; readonly upTo: string };

/** The records of all subjects up to `upTo` that the sender has not sent before. A repeat does no harm. */
export interface Piece {
  readonly type: "piece";
  readonly from: string;
  readonly moveId: number;
  readonly upTo: string;
  readonly lines: readonly string[];
  /** What any of the sender's counters may still owe from an unclean stop. */
  readonly debts?: Debts;
  readonly shards?: number;
}

/** Asks a child to send its keys to its parent, or a legacy shard to send them to the homes. */
export interface HandOver {
  readonly type: "hand-over";
  readonly moveId: number;
  readonly shards?: number;
  /** No legacy shard had records, as in a new deployment. */
  readonly areAllEmpty?: boolean;
}

/** Records from a legacy shard that was found late, on their way down to the children that serve them by now. */
interface LateRecords {
  readonly type: "late";
  readonly lines: readonly string[];
}

/** What objects send each other. All are answered with a `Status`. */
export type PeerMessage = Piece | HandOver | LateRecords | { readonly type: "status" };

export interface Status {
  /** It holds its keys, with no children, and no move under way or just ended. */
  readonly canMerge: boolean;
  /** For a legacy shard, this stays true after the records have left. */
  readonly hasRecords: boolean;
  readonly sentUpTo: string;
  readonly callsPerSecond: number;
  /** What its callers last asked for. */
  readonly shards?: number;
}

/** It stands where a call has its protocol version, so that an object of the first release refuses it. */
export const PEER_PREFIX = '["peer",';

export type Namespace = DurableObjectNamespace<CounterShard>;

export function callObject(namespace: Namespace, name: string, message: string): Promise<string> {
  const { jurisdiction, region } = locationOf(name);
  const scope = jurisdiction ? namespace.jurisdiction(jurisdiction) : namespace;
  // A stub belongs to the request that made it, so each call takes a new one.
  return scope.getByName(name, region && { locationHint: region }).execute(message) as Promise<string>;
}

export const isOverloaded = (error: unknown): boolean =>
  (error as { overloaded?: unknown } | null)?.overloaded === true;
