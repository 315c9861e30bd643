import { deserialize, serialize } from "node:v8";
import type { QueryResult } from "./database.ts";
import type { Disk } from "./disk.ts";

const KV_TABLE = "_cf_KV";

const fromSqlite = (value: unknown): unknown => (value instanceof Uint8Array ? value.slice().buffer : value);

function cursorOver({ columnNames, rows, rowsRead, rowsWritten }: QueryResult) {
  const raw = rows.values().map((row) => row.map(fromSqlite));
  const named = raw.map((row) => Object.fromEntries(columnNames.map((name, index) => [name, row[index]])));
  return {
    columnNames,
    rowsRead,
    rowsWritten,
    raw: () => raw,
    next: () => named.next(),
    toArray: () => named.toArray(),
    [Symbol.iterator]: () => named,
    one() {
      if (rows.length !== 1) throw new Error(`Expected exactly one row, and got ${rows.length}.`);
      return named.next().value;
    },
  };
}

function keyValueApi(disk: () => Disk) {
  const ifAny = (query: string, ...values: unknown[]): QueryResult | undefined =>
    disk().tables.includes(KV_TABLE) ? disk().query(query, values) : undefined;
  return {
    get(key: string): unknown {
      const [row] = ifAny(`SELECT value FROM ${KV_TABLE} WHERE key = ?`, key)?.rows ?? [];
      return row && deserialize(row[0] as Uint8Array);
    },
    put(key: string, value: unknown): void {
      disk().query(`CREATE TABLE IF NOT EXISTS ${KV_TABLE} (key TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID`);
      disk().query(`INSERT OR REPLACE INTO ${KV_TABLE} VALUES (?, ?)`, [key, serialize(value)]);
    },
    delete: (key: string): boolean => !!ifAny(`DELETE FROM ${KV_TABLE} WHERE key = ?`, key)?.rowsWritten,
    list({ prefix = "" } = {}): [string, unknown][] {
      const query = `SELECT key, value FROM ${KV_TABLE} WHERE key >= ? AND key < ? ORDER BY key`;
      const rows = ifAny(query, prefix, `${prefix}\u{10ffff}`)?.rows ?? [];
      return rows.map(([key, value]) => [key as string, deserialize(value as Uint8Array)]);
    },
  };
}

export interface AlarmApi {
  get(): number | null;
  set(atMs: number | null): void;
}

/** `ctx.storage` for one instance. `disk` throws once that instance is gone. */
export function storageApi(disk: () => Disk, alarm: AlarmApi) {
  const setAlarm = (atMs: number | null): Promise<void> => {
    disk();
    alarm.set(atMs);
    return Promise.resolve();
  };
  return {
    sql: { exec: (query: string, ...values: unknown[]) => cursorOver(disk().query(query, values)) },
    kv: keyValueApi(disk),
    transactionSync: <T>(change: () => T): T => disk().transaction(change),
    getAlarm: async () => alarm.get(),
    setAlarm: (at: number | Date) => setAlarm(Number(at)),
    deleteAlarm: () => setAlarm(null),
    deleteAll: async () => disk().deleteAll(),
    sync(): Promise<void> {
      const current = disk();
      return new Promise((resolve) => current.whenConfirmed(resolve));
    },
  };
}
