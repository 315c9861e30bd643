import { DurableObject } from "#platform";
import { LONGEST_WAIT_MS } from "../../algorithms/algorithm.ts";
import { applyOperation } from "../ledger.ts";
import { Pacer } from "../pacer.ts";
import { decodeCall, encodeReply } from "../protocol.ts";
import { itemsOf, type Operation } from "../store.ts";
import { Draft } from "./draft.ts";
import { Table } from "./table.ts";

/** Expired records wait this many windows for a sweep, so that a busy key rarely costs an alarm. */
const GRACE_WINDOWS = 10;
const MIN_GRACE_MS = 10_000;
const MAX_GRACE_MS = 600_000;

/** The Durable Object that holds the counters of one shard. */
export class CounterShard extends DurableObject<unknown> {
  readonly #pacer = new Pacer();
  #table: Table | undefined;
  #alarmAtMs: number | null = null;
  #graceMs = MAX_GRACE_MS;

  constructor(ctx: DurableObjectState, env: unknown) {
    super(ctx, env);
    ctx.blockConcurrencyWhile(async () => {
      this.#alarmAtMs = await ctx.storage.getAlarm();
    });
  }

  /** Nothing here awaits, so a call is atomic, and the runtime holds its reply until the writes are durable. */
  execute(message: string): string {
    const operations = decodeCall(message);
    const nowMs = Date.now();
    const draft = new Draft(this.#open());
    const readings = operations.map((operation) => applyOperation(draft, operation, nowMs));

    const { lines, subjects, firstExpiryMs } = draft.changes();
    if (lines.length > 0) {
      const place = this.#transact((table) => table.write(lines, subjects, nowMs));
      // A journal is read at every waking, so it is not left to wait for a distant expiry.
      const dueAtMs = place === "journal" ? Math.min(firstExpiryMs, nowMs + MAX_GRACE_MS) : firstExpiryMs;
      this.#sweepAfter(dueAtMs, operations);
    }
    return encodeReply(this.#pacer.pace(operations, readings, nowMs));
  }

  override async alarm(): Promise<void> {
    const nowMs = Date.now();
    const dueAtMs = this.#open() ? this.#transact((table) => table.sweep(nowMs)) : null;
    if (dueAtMs === null) {
      this.#table = undefined;
      this.#alarmAtMs = null;
      await this.ctx.storage.deleteAll();
    } else {
      this.#setAlarm(dueAtMs <= nowMs ? nowMs + 1 : dueAtMs + this.#graceMs);
    }
    this.#graceMs = MAX_GRACE_MS;
  }

  #open(): Table | undefined {
    this.#table ??= Table.open(this.ctx.storage);
    return this.#table;
  }

  #transact<T>(change: (table: Table) => T): T {
    // A failure rolls storage back, and the table in memory must not outlive it.
    const opened = this.#table;
    this.#table = undefined;
    return this.ctx.storage.transactionSync(() => {
      const table = opened ?? Table.create(this.ctx.storage);
      const result = change(table);
      this.#table = table;
      return result;
    });
  }

  #sweepAfter(dueAtMs: number, operations: readonly Operation[]): void {
    for (const operation of operations) {
      for (const { meter } of itemsOf(operation)) {
        this.#graceMs = Math.min(this.#graceMs, Math.max(MIN_GRACE_MS, meter.windowMs * GRACE_WINDOWS));
      }
    }
    // Setting an alarm is a row written, so one that is only a little late stays as it is.
    if (this.#alarmAtMs === null || this.#alarmAtMs > dueAtMs + 2 * this.#graceMs) {
      this.#setAlarm(dueAtMs + this.#graceMs);
    }
  }

  #setAlarm(atMs: number): void {
    // A stored expiry may lie beyond any date that the runtime accepts.
    this.#alarmAtMs = Math.min(atMs, Date.now() + LONGEST_WAIT_MS);
    void this.ctx.storage.setAlarm(this.#alarmAtMs);
  }
}
