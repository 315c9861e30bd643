// A Durable Object that holds one Table and counts its rows, for the storage benchmark and the tests.

import { DurableObject } from "cloudflare:workers";
import { toLine } from "../../src/stores/durable-object/lines.ts";
import { Table } from "../../src/stores/durable-object/table.ts";

/** Admissions of keys that are scattered over the table, each of which changes `records` records. */
export type Load = {
  first: number;
  count: number;
  batch: number;
  lifeMs: number;
  nowMs: number;
  records?: number;
  stepMs?: number;
};

export class TableObject extends DurableObject {
  readonly #table = new Table(this.ctx.storage);
  #rows = { read: 0, written: 0, sweeps: 0 };
  #alarmAtMs = Infinity;

  constructor(ctx: DurableObjectState, env: Cloudflare.Env) {
    super(ctx, env);
    const { sql, kv } = ctx.storage;
    const exec = sql.exec.bind(sql);
    Object.assign(sql, {
      exec: (query: string, ...bindings: unknown[]) => {
        let rows: Record<string, unknown>[] = [];
        // A cursor counts only its last statement, and only once it has been read to its end.
        for (const statement of query.split(";")) {
          const cursor = exec(statement, ...bindings);
          rows = cursor.toArray();
          this.#rows.read += cursor.rowsRead;
          this.#rows.written += cursor.rowsWritten;
        }
        return { raw: () => rows.map(Object.values), one: () => rows[0], toArray: () => rows };
      },
    });
    for (const [method, kind] of [
      ["get", "read"],
      ["put", "written"],
      ["delete", "written"],
    ] as const) {
      const real = kv[method];
      Object.assign(kv, {
        [method]: (...args: unknown[]) => {
          this.#rows[kind]++;
          return Reflect.apply(real, kv, args);
        },
      });
    }
  }

  /** The rows since the last call. Those written include the alarms that a shard would have set. */
  rows() {
    const rows = this.#rows;
    this.#rows = { read: 0, written: 0, sweeps: 0 };
    return rows;
  }

  /** Calls a method of the table, or reads a property. */
  table(name: keyof Table, ...args: unknown[]): unknown {
    const member = this.#table[name];
    return typeof member === "function" ? Reflect.apply(member, this.#table, args) : member;
  }

  getAll(keys: string[]) {
    return keys.map((key) => this.#table.get(key) ?? null);
  }

  /** Calls a method of the table in a transaction that then fails. */
  rollBack(name: keyof Table, ...args: unknown[]): void {
    this.#table.transact(() => {
      this.table(name, ...args);
      throw new Error("Rolled back");
    });
  }

  admit({ first, count, batch, lifeMs, nowMs, records = 1, stepMs = 0 }: Load): void {
    for (let done = 0, atMs = nowMs; done < count; done += batch, atMs += stepMs) {
      if (stepMs) this.sweepUntil(atMs, atMs);
      const lines: string[] = [];
      for (let index = first + done; index < first + done + batch; index++) {
        for (let record = 0; record < records; record++) {
          const key = `ip:${Math.imul(index, 0x9e3779b1) >>> 0} rule${record}`;
          this.#table.get(key);
          lines.push(toLine(key, atMs + lifeMs, JSON.stringify({ atMs, previous: 0, current: 1 })));
        }
      }
      this.#table.write(lines, batch, atMs);
      this.#setAlarm();
    }
  }

  /** Runs each sweep that falls due, at its time. */
  sweepUntil(fromMs: number, untilMs: number): void {
    for (let nowMs = fromMs; (this.#table.dueAtMs ?? Infinity) <= untilMs; ) {
      nowMs = Math.max(nowMs, this.#table.dueAtMs as number);
      this.#table.sweep(nowMs);
      this.#alarmAtMs = Infinity;
      this.#setAlarm();
      if (++this.#rows.sweeps > 100_000) throw new Error("The sweeps do not end.");
    }
  }

  sql(query: string, ...bindings: unknown[]) {
    return this.ctx.storage.sql.exec(query, ...bindings).toArray();
  }

  put(key: string, value: unknown): void {
    this.ctx.storage.kv.put(key, value);
  }

  keys(): string[] {
    return [...this.ctx.storage.kv.list()].map(([key]) => key);
  }

  async evict(): Promise<void> {
    await this.ctx.storage.sync();
    this.ctx.abort("Evicted");
  }

  #setAlarm(): void {
    const dueAtMs = this.#table.dueAtMs ?? Infinity;
    if (dueAtMs >= this.#alarmAtMs) return;
    this.#alarmAtMs = dueAtMs;
    this.#rows.written++;
  }
}

export default {
  async fetch(request: Request, env: { TABLES: DurableObjectNamespace }): Promise<Response> {
    const [name, method, ...args] = await request.json<[string, string, ...unknown[]]>();
    const object = env.TABLES.getByName(name) as unknown as Record<string, (...args: unknown[]) => unknown>;
    try {
      return Response.json({ result: await object[method]?.(...args) });
    } catch (error) {
      return Response.json({ error: (error as Error).message });
    }
  },
};
