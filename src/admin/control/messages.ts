import type { Exception } from "../../rules/rule.ts";
import type { SentCounts } from "../stats/steps.ts";

/** Isolates and objects of two releases meet during a deploy. Fields may be added without changing this. */
export const CONTROL_PROTOCOL = 1;

/** A relay asks the primary at most this often for each deployed Worker, so its answer can be this old. */
export const RELAY_LAG_MS = 1_000;

/** The rules that shipped with a Worker. */
export interface Deploy {
  readonly hash: string;
  /** When the Worker version was made, or 0 if that is not known. */
  readonly atMs: number;
  /** Sent only when asked for. */
  readonly source?: string;
}

/** Goes from an isolate to its relay, and from the relay to the primary. */
export interface Sync {
  readonly protocol: number;
  readonly deploy: Deploy;
  /** Of the snapshot that the sender already has. */
  readonly revision: number;
  readonly counts: SentCounts;
}

/** All that is in force. The revision rises with every change. */
export interface Snapshot {
  readonly revision: number;
  readonly version: number;
  readonly source: string;
  /** The deployed rules that the primary has seen. Any others are newer than this snapshot. */
  readonly deployHashes: readonly string[];
  readonly exceptions: readonly Exception[];
}

export type SyncReply = Snapshot | "unchanged" | "send-source";

export const PRIMARY = "primary";
