import type { Sample } from "../algorithms/adaptive.ts";
import {
  type Item,
  itemsOf,
  type Lease,
  type Meter,
  NEVER_MS,
  type Operation,
  outcomeAfter,
  type Reading,
  type Ticket,
} from "./store.ts";

/**
 * The messages between a Worker and a store. They are JSON text of nested arrays, which costs
 * a fraction of what RPC takes to clone as many small objects.
 *
 * During a deploy, Workers and objects of two releases talk to each other. Fields may be added at the
 * end of an array; any other change takes a new version, which objects must learn one release ahead.
 */
const PROTOCOL_VERSION = 1;

type WireItem = [meterIndex: number, cost: number, stamp: number, block?: number, resets?: number];
type WireOperation = [
  kind: Operation["kind"],
  subject: string,
  items: WireItem[],
  ticket?: Ticket | null,
  sample?: Sample,
];
type Call = [version: number, meters: Meter[], operations: WireOperation[]];
type WireReading = [
  remaining: number,
  resetMs: number,
  /** JSON writes an infinite wait as null. */
  waitMs: number | null,
  stamp: number,
  delayMs: number,
  extra?: { lease?: Lease; state?: unknown },
];

/** Each meter is sent once, however many items use it. */
export function metersOf(operations: readonly Operation[]): Meter[] {
  const meters = new Set<Meter>();
  for (const operation of operations) for (const { meter } of itemsOf(operation)) meters.add(meter);
  return [...meters];
}

export function encodeCall(operations: readonly Operation[]): string {
  const meters = metersOf(operations);
  const encodeItem = ({ meter, cost, stamp = 0, block, resets = 0 }: Item): WireItem =>
    block === undefined
      ? [meters.indexOf(meter), cost, stamp]
      : [meters.indexOf(meter), cost, stamp, block, resets];
  const encoded = operations.map((operation): WireOperation => {
    if (operation.kind === "pool") {
      // Protocol 1 names a pool as it names a counter, by the id of a meter.
      const index = meters.push({ id: operation.id, windowMs: 60_000 } as Meter) - 1;
      return ["pool", operation.subject, [[index, 0, 0]], null, operation.sample];
    }
    const { kind, subject, items, ticket } = operation;
    return ticket ? [kind, subject, items.map(encodeItem), ticket] : [kind, subject, items.map(encodeItem)];
  });
  return JSON.stringify([PROTOCOL_VERSION, meters, encoded] satisfies Call);
}

export function decodeCall(message: string): Operation[] {
  const [version, meters, operations] = JSON.parse(message) as Call;
  if (version !== PROTOCOL_VERSION) {
    throw new Error(`This object speaks protocol ${PROTOCOL_VERSION}, and was called with ${version}.`);
  }
  return operations.map(([kind, subject, wireItems, ticket, sample]): Operation => {
    const items = wireItems.map(([meterIndex, cost, stamp, block, resets]) => ({
      meter: meters[meterIndex] as Meter,
      cost,
      stamp,
      block,
      resets,
    }));
    return kind === "pool"
      ? { kind, subject, id: (items[0] as Item).meter.id, sample: sample as Sample }
      : { kind, subject, items, ticket: ticket ?? undefined };
  });
}

export function encodeReply(results: readonly Reading[][]): string {
  const encode = (r: Reading): WireReading => {
    const wire: WireReading = [r.remaining, r.resetMs, r.waitMs, r.stamp, r.delayMs];
    if (r.lease || r.state) wire.push({ lease: r.lease, state: r.state });
    return wire;
  };
  return JSON.stringify(results.map((readings) => readings.map(encode)));
}

export function decodeReply(message: string, operations: readonly Operation[]): Reading[][] {
  return (JSON.parse(message) as WireReading[][]).map((readings, index) => {
    const kind = operations[index]?.kind;
    return readings.map(([remaining, resetMs, waitMs, stamp, delayMs, extra]) => ({
      outcome:
        waitMs !== null ? outcomeAfter(waitMs) : kind === "charge" || kind === "peek" ? "never" : "closed",
      waitMs: waitMs === null ? NEVER_MS : waitMs,
      remaining,
      resetMs,
      stamp,
      delayMs,
      ...extra,
    }));
  });
}
