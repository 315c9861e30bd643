import type { Conditions } from "../conditions.ts";

/** A moment at which an object can be killed. */
export interface Step {
  /** Counts the steps of all objects, from 0. The same seed gives the same steps, up to the first kill. */
  readonly index: number;
  readonly object: string;
  /**
   * `call` and `alarm`: a handler is about to run. `unconfirmed` and `confirmed`: just before and after
   * writes become durable. `sent`: a call to another object has left. `reply`: a reply is about to leave.
   */
  readonly kind: "call" | "alarm" | "unconfirmed" | "confirmed" | "sent" | "reply";
}

export interface ObjectInstance {
  execute(message: string): string | Promise<string>;
  alarm?(): unknown;
}

/** The conditions that only the simulation can set. They are read at each use, so a run may change them. */
export interface Platform extends Conditions {
  /** Round trips follow the continents, and `roundTripMs` is not used. */
  readonly hasGeography?: boolean;
  readonly confirmWriteMs?: number;
  /** What the first use of an object's name adds. */
  readonly firstUseMs?: number;
  /** The share of steps at which an object is killed. */
  readonly kills?: number;
  /** Kills the object at each step for which it is true. */
  readonly killsAt?: (step: Step) => boolean;
  /** Whether calls to an object now fail at once, or are never answered. */
  readonly outage?: (object: string) => "error" | "silence" | undefined;
  /** What runs in an object when it next wakes. By default `CounterShard`. */
  readonly objectClass?: new (
    ctx: never,
    env: never,
  ) => ObjectInstance;
}

/** What Cloudflare is assumed to be like. None of it was measured there. */
export const PRODUCTION = {
  hasGeography: true,
  confirmWriteMs: 10,
  firstUseMs: 200,
  callsPerSecond: 500,
  readOnlyCallsPerSecond: 1_000,
} as const satisfies Platform;
