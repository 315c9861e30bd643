import QuickLRU from "quick-lru";
import type { Booking } from "../algorithms/bookings.ts";
import { planSchedule } from "../algorithms/schedule.ts";
import { Callers } from "./callers.ts";
import { Counter, type Records } from "./counter.ts";
import { Crowd } from "./crowd.ts";
import { applyOperation } from "./ledger.ts";
import { Pacer } from "./pacer.ts";
import { counterKey, type Item, type Lease, type Operation, type Reading } from "./store.ts";

const MAX_CROWDS = 100;

/** Plain blocks serve this many isolates, and fewer in proportion where a window is shorter than a second. */
const MOST_CALLERS_ON_BLOCKS = 48;

/** The bookings without the blocks that an isolate has given up. One that has begun is charged, and stays so. */
const cancel = (bookings: readonly Booking[], items: readonly Item[]): Booking[] =>
  bookings.flatMap(([fromMs, amount, lifeMs]): Booking[] => {
    let left = amount;
    for (const { stamp, block, cost } of items)
      if (stamp === fromMs && (lifeMs === 0 || block === -lifeMs)) left -= cost;
    return left > 0 ? [[fromMs, left, lifeMs]] : [];
  });

/** The ledger of an object that many isolates call. It tells them how many they are, and paces their leases. */
export class SharedLedger {
  readonly #callers = new Callers();
  readonly #pacer = new Pacer();
  readonly #crowds = new QuickLRU<string, Crowd>({ maxSize: MAX_CROWDS });

  /** Carries out one isolate's call. Isolates of the first release do not say which they are. */
  apply(
    records: Records,
    operations: readonly Operation[],
    isolate: number | undefined,
    nowMs: number,
  ): Reading[][] {
    // A call takes one turn for a counter's priority, however many of its operations share it.
    const pausesMs = new Map<string, number>();
    return operations.map((operation) => {
      const callers = isolate === undefined ? 1 : this.#callers.add(operation.subject, isolate, nowMs);
      const readings = this.#carryOut(records, operation, { isolate, callers, pausesMs }, nowMs);
      return callers > 1 ? readings.map((reading) => ({ ...reading, callers })) : readings;
    });
  }

  #carryOut(records: Records, operation: Operation, call: Call, nowMs: number): Reading[] {
    const { kind, subject } = operation;
    const counterOf = ({ meter }: Item): Counter => new Counter(records, subject, meter, nowMs);
    if (kind === "return" && operation.items.every(({ block }) => block === 0))
      return operation.items.map((item) => counterOf(item).refundScheduled(item));
    if (kind === "return" && operation.items.some(({ block = 0 }) => block < 0)) {
      const counter = counterOf(operation.items[0] as Item);
      counter.book((_algorithm, _meter, _state, booked) => ({ bookings: cancel(booked, operation.items) }));
      return operation.items.map(() => counter.read());
    }
    if (kind !== "charge" || operation.items.every(({ block }) => block === undefined))
      return applyOperation(records, operation, nowMs);

    const crowds = operation.items.map((item) => this.#crowdFor(subject, item, call, nowMs));
    const items = operation.items.map((item, index) =>
      crowds[index]
        ? { ...item, block: 0, borrowing: item.borrowing && { ...item.borrowing, wanted: 0 } }
        : item,
    );
    return applyOperation(records, { ...operation, items }, nowMs).map((reading, index) => {
      const [item, crowd] = [operation.items[index] as Item, crowds[index]];
      if (!reading.lease || !(crowd || reading.lease.scarce)) return reading;
      const key = counterKey(subject, item.meter);
      const { keep = 0 } = item.meter;
      const earlierMs = call.pausesMs.get(`${key} ${keep}`);
      const pauseMs = earlierMs ?? Math.max(0, this.#pacer.takeTurn(key, keep, nowMs));
      call.pausesMs.set(`${key} ${keep}`, pauseMs);
      const lease: Lease = pauseMs > 0 ? { ...reading.lease, pauseMs } : reading.lease;
      // A call's later operations would ask for the same time again.
      const claim = earlierMs === undefined && crowd?.claim(item, reading.remaining, pauseMs, nowMs);
      if (!claim) return { ...reading, lease };
      const counter = counterOf(item);
      const { blocks, endMs } = counter.book((...counted) => planSchedule(...counted, claim));
      const schedule = { atMs: nowMs, endMs, blocks };
      return { ...reading, lease: { ...lease, resets: counter.resets ?? 0, schedule } };
    });
  }

  /** The item's crowd, if its isolates are too many and too busy for plain blocks. */
  #crowdFor(subject: string, item: Item, { isolate, callers }: Call, nowMs: number): Crowd | undefined {
    const most = MOST_CALLERS_ON_BLOCKS * Math.min(1, item.meter.windowMs / 1_000);
    if (isolate === undefined || item.block === undefined || callers <= Math.max(1, most)) return undefined;
    const key = counterKey(subject, item.meter);
    const crowd = this.#crowds.get(key) ?? new Crowd();
    this.#crowds.set(key, crowd);
    crowd.note(isolate, item, nowMs);
    return crowd.isBusy ? crowd : undefined;
  }
}

interface Call {
  readonly isolate: number | undefined;
  readonly callers: number;
  readonly pausesMs: Map<string, number>;
}
