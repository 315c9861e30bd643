import { holdsSlots } from "../algorithms/algorithm.ts";
import type { Counter, Records } from "./counter.ts";
import { type Reading, TICKET_LIFE_MS, type Ticket, ticketKey } from "./store.ts";

/** An item of an operation, with its counter loaded. */
export interface CounterItem {
  readonly counter: Counter;
  readonly cost: number;
}

/** Older releases read this by position, so a new field goes at the end. */
type Charge = readonly [cost: number, stamp: number, resets: number, terms?: string];

/** What was charged under a ticket. Amounts are read from here, so a caller cannot overstate a refund. */
interface Receipt {
  readonly untilMs: number;
  /** How many calls were admitted on the ticket. The charge is undone only when all of them refund it. */
  readonly claims: number;
  /** By meter id. */
  readonly charges: Readonly<Record<string, Charge | undefined>>;
  /** When a request that had to queue may leave. */
  readonly turnAtMs?: number;
}

type Amendment = "refund" | "settle" | "renew";

/** No charge has this stamp, so a refund by it gives nothing back. */
const NO_STAMP = 0;

/** Absent terms are left out, since JSON would store them as null. */
const chargeOf = (cost: number, stamp: number, resets: number, terms: string | undefined): Charge =>
  terms === undefined ? [cost, stamp, resets] : [cost, stamp, resets, terms];

/** Receipts and Workers of older releases have no terms, and so cannot differ. */
const hasOtherTerms = (receipt: Receipt, items: readonly CounterItem[]): boolean =>
  items.some(({ counter: { meter } }) => {
    const kept = receipt.charges[meter.id]?.[3];
    return kept !== undefined && meter.terms !== undefined && kept !== meter.terms;
  });

/** Slots skip the look-up: each is its own entry in a log, so its refund cannot take another's. */
const resetsOf = (counter: Counter): number | undefined =>
  holdsSlots(counter.meter) ? undefined : counter.resets;

function mapCharges(
  receipt: Receipt,
  items: readonly CounterItem[],
  change: (charge: Charge, counter: Counter) => Charge,
): Receipt {
  const charges = { ...receipt.charges };
  for (const { counter } of items) {
    const charge = charges[counter.meter.id];
    if (charge) charges[counter.meter.id] = change(charge, counter);
  }
  return { ...receipt, charges };
}

/** A charge made before its counter was reset loses its stamp, or it would be refunded out of later charges. */
const withoutStampsBeforeReset = (receipt: Receipt, items: readonly CounterItem[]): Receipt =>
  mapCharges(receipt, items, ([cost, stamp, resets, terms], counter) =>
    chargeOf(cost, (resetsOf(counter) ?? resets) === resets ? stamp : NO_STAMP, resets, terms),
  );

/** Reads and writes the receipt of one ticket, at one instant. */
export class StoredTicket {
  readonly #records: Records;
  readonly #key: string;
  readonly #nowMs: number;

  constructor(records: Records, subject: string, ticket: Ticket, nowMs: number) {
    this.#records = records;
    this.#key = ticketKey(subject, ticket);
    this.#nowMs = nowMs;
  }

  /** Stores the receipt for a charge that was admitted. */
  open(items: readonly CounterItem[], readings: readonly Reading[]): void {
    const charges: Record<string, Charge> = {};
    let delayMs = 0;
    items.forEach(({ counter, cost }, index) => {
      const { meter } = counter;
      const reading = readings[index] as Reading;
      if (reading.waitMs === 0)
        charges[meter.id] = chargeOf(cost, reading.stamp, resetsOf(counter) ?? 0, meter.terms);
      delayMs = Math.max(delayMs, reading.delayMs);
    });
    const turnAtMs = delayMs > 0 ? this.#nowMs + delayMs : undefined;
    this.#save({ untilMs: this.#nowMs + TICKET_LIFE_MS, claims: 1, charges, turnAtMs });
  }

  /** Answers a charge that has been made before. Undefined if it has not. */
  repeat(items: readonly CounterItem[]): Reading[] | undefined {
    const receipt = this.#load();
    if (!receipt) return undefined;
    const renewed = this.#renewSlots(receipt, items);
    if (!renewed)
      return items.map(({ counter, cost }) =>
        counter.read(holdsSlots(counter.meter) ? counter.waitMs(cost) : 0),
      );
    // The caller gets a new id with the terms of this call, and must be able to settle by it.
    const withNewTerms = mapCharges(renewed, items, ([cost, stamp, resets], { meter }) =>
      chargeOf(cost, stamp, resets, meter.terms),
    );
    this.#save({ ...withNewTerms, claims: receipt.claims + 1 });
    return items.map(({ counter }) => counter.read(0, Math.max(0, (receipt.turnAtMs ?? 0) - this.#nowMs)));
  }

  /** Changes nothing unless the ticket is open, and on the terms that it was charged on. */
  amend(kind: Amendment, items: readonly CounterItem[]): Reading[] {
    const receipt = this.#load();
    const wasOpen =
      receipt !== undefined &&
      !hasOtherTerms(receipt, items) &&
      this.#amend(kind, withoutStampsBeforeReset(receipt, items), items);
    return items.map(({ counter }) => (wasOpen ? counter.read() : counter.readClosed()));
  }

  /** False if a slot could not be renewed. */
  #amend(kind: Amendment, receipt: Receipt, items: readonly CounterItem[]): boolean {
    if (kind === "renew") {
      const renewed = this.#renewSlots(receipt, items);
      if (renewed) this.#save({ ...renewed, untilMs: this.#nowMs + TICKET_LIFE_MS });
      return renewed !== undefined;
    }
    if (kind === "refund" && receipt.claims > 1) {
      this.#save({ ...receipt, claims: receipt.claims - 1 });
      return true;
    }
    for (const { counter, cost } of items) {
      const charge = receipt.charges[counter.meter.id];
      if (!charge) continue;
      const [charged, stamp] = charge;
      const owed = kind === "settle" && !holdsSlots(counter.meter) ? cost : 0;
      if (owed > charged) counter.charge(owed - charged);
      else counter.refund(charged - owed, stamp);
    }
    this.#records.set(this.#key, { untilMs: 0 }, this.#nowMs);
    return true;
  }

  /** Charges the receipt's slots again as of now. Undefined if one has expired and no longer fits. */
  #renewSlots(receipt: Receipt, items: readonly CounterItem[]): Receipt | undefined {
    const slots = items.filter(({ counter }) => holdsSlots(counter.meter));
    const isLost = ({ counter }: CounterItem): boolean => {
      const charge = receipt.charges[counter.meter.id];
      if (!charge || counter.meter.shadow) return false;
      const [cost, stamp] = charge;
      return stamp + counter.meter.windowMs <= this.#nowMs && counter.waitMs(cost) !== 0;
    };
    if (slots.some(isLost)) return undefined;
    return mapCharges(receipt, slots, ([cost, stamp, , terms], counter) => {
      counter.refund(cost, stamp);
      return chargeOf(cost, counter.charge(cost).stamp, 0, terms);
    });
  }

  #load(): Receipt | undefined {
    const receipt = this.#records.get(this.#key) as Receipt | undefined;
    return receipt && receipt.untilMs > this.#nowMs ? receipt : undefined;
  }

  #save(receipt: Receipt): void {
    this.#records.set(this.#key, receipt, receipt.untilMs);
  }
}
