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
}

export interface Preparation {
  /** The check as it should go to the store. */
  readonly check: Check;
  /** Takes in the verdict on it. */
  receive(verdict: Verdict | undefined): void;
}

/** `consistency: exact`: the store decides everything. */
export const EXACT: Consistency = { preview: () => undefined, take: () => undefined };

/** Spends what `first` holds before what `second` does. Each call to the store asks for both. */
export const together = (
  first: Required<Omit<Consistency, "noteBan">>,
  second: Required<Consistency>,
): Consistency => ({
  preview(check, context) {
    // The second sizes its blocks by all the demand that it sees.
    const known = second.preview(check, context);
    return first.preview(check, context) ?? known;
  },
  take: (check, context) => first.take(check, context) ?? second.take(check, context),
  arrival: (check) => first.arrival(check) ?? second.arrival(check),
  prepare(check, context, mayLease) {
    const inner = first.prepare(check, context, mayLease);
    const outer = second.prepare(inner.check, context, mayLease);
    const receive = (verdict: Verdict | undefined): void => {
      outer.receive(verdict);
      inner.receive(verdict);
    };
    return { check: outer.check, receive };
  },
});
