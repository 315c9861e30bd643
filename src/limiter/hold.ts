import { holdsSlots } from "../algorithms/algorithm.ts";
import type { Ticket } from "../stores/store.ts";
import type { Check } from "./check.ts";

/** An admission that is not yet final: costs to settle, or slots to give back. */
export interface Hold {
  readonly ticket: Ticket;
  readonly checks: readonly Check[];
}

export const newTicket = (): Ticket => ({ id: crypto.randomUUID(), idempotent: false });

export const needsSlot = ({ meter }: Check): boolean => holdsSlots(meter);

export const settlesLater = ({ rule }: Check): boolean => rule.settlesLater;

/** A caller's ticket covers every check. Without one, only those that settle later are held. */
export function holdFor(checks: readonly Check[], ticket: Ticket | undefined): Hold | undefined {
  if (ticket) return { ticket, checks };
  return checks.some(settlesLater) ? { ticket: newTicket(), checks: checks.filter(settlesLater) } : undefined;
}
