import type { Context } from "../background.ts";
import type { Check, Verdict } from "../check.ts";

/** How much of one counter's deciding this isolate does by itself. Whatever it leaves goes to the store. */
export interface Consistency {
  /**
   * Called once for each request, before anything is spent. Answers with a refusal, with "covered" if the
   * check can be admitted here, or with undefined if only the store can tell.
   */
  preview(check: Check, context: Context): Verdict | "covered" | undefined;
  /** Decides the check here. Undefined if the store must be asked. */
  take(check: Check, context: Context): Verdict | undefined;
  /** If quota is on its way that will arrive sooner than a new call's answer, a promise of its arrival. */
  arrival?(check: Check): Promise<void> | undefined;
  /** Called as a charge is about to go to the store. */
  prepare?(check: Check, context: Context, mayLease: boolean): Preparation;
  /** The store has said that the key is banned. */
  noteBan?(): void;
  /** The counter has been reset, so nothing held here may be sent to the store. */
  discard?(): void;
}

export interface Preparation {
  /** The check as it should go to the store. */
  readonly check: Check;
  /** Takes in the verdict on it. */
  receive(verdict: Verdict | undefined): void;
}

/** `consistency: exact`: the store decides everything. */
export const EXACT: Consistency = { preview: () => undefined, take: () => undefined };
