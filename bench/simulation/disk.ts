import { after, cancel, elapsedMs, type Timer } from "./clock.ts";
import { Database, type QueryResult } from "./database.ts";
import type { Usage } from "./usage.ts";

export interface DiskOptions {
  readonly usage: Usage;
  readonly confirmWriteMs: () => number;
  /** Either may kill the object. */
  readonly beforeCommit: () => void;
  readonly afterCommit: () => void;
  readonly onAlarmChanged: () => void;
}

/**
 * What outlives an object's instances: its database and its alarm. Writes gather in a transaction that
 * commits when the first of them is confirmed. So a kill loses some unconfirmed writes and keeps others.
 */
export class Disk {
  alarmAtMs: number | null = null;
  /** Rises with every write. */
  writes = 0;
  readonly #options: DiskOptions;
  #database: Database | undefined;
  #isInTransaction = false;
  #savepoints = 0;
  #committedAlarmAtMs: number | null = null;
  #commitTimer: Timer | undefined;
  #confirmedAtMs = 0;

  constructor(options: DiskOptions) {
    this.#options = options;
  }

  get tables(): string[] {
    return this.#database?.tables() ?? [];
  }

  query(query: string, values: readonly unknown[] = []): QueryResult {
    const result = this.#begin().query(query, values);
    this.#options.usage.rowsRead += result.rowsRead;
    this.#options.usage.rowsWritten += result.rowsWritten;
    if (result.rowsWritten > 0) this.#noteWrite();
    return result;
  }

  setAlarm(atMs: number | null): void {
    this.alarmAtMs = atMs;
    this.#noteWrite();
    this.#options.onAlarmChanged();
  }

  deleteAll(): void {
    if (this.#savepoints > 0) throw new Error("Cannot call deleteAll() within a transaction.");
    for (const table of this.tables) this.#begin().control(`DROP TABLE "${table}"`);
    this.setAlarm(null);
  }

  transaction<T>(change: () => T): T {
    const database = this.#begin();
    const { alarmAtMs } = this;
    database.control("SAVEPOINT nested");
    this.#savepoints++;
    try {
      return change();
    } catch (error) {
      // If the object was aborted, everything has been rolled back already.
      if (this.#isInTransaction) {
        database.control("ROLLBACK TO nested");
        if (alarmAtMs !== this.alarmAtMs) this.setAlarm(alarmAtMs);
      }
      throw error;
    } finally {
      this.#savepoints--;
      if (this.#isInTransaction) database.control("RELEASE nested");
    }
  }

  /** The output gate: runs `send` once every write so far is confirmed, or lost. */
  whenConfirmed(send: () => void): void {
    const waitMs = this.#confirmedAtMs - elapsedMs();
    if (waitMs > 0) {
      after(waitMs, send);
      return;
    }
    if (this.#commitTimer && this.#savepoints === 0) this.#commit();
    send();
  }

  loseUnconfirmed(): void {
    this.#endTransaction("ROLLBACK");
    this.#confirmedAtMs = 0;
    this.alarmAtMs = this.#committedAlarmAtMs;
    this.#options.onAlarmChanged();
  }

  #begin(): Database {
    this.#database ??= new Database();
    if (!this.#isInTransaction) this.#database.control("BEGIN");
    this.#isInTransaction = true;
    return this.#database;
  }

  #noteWrite(): void {
    const confirmWriteMs = this.#options.confirmWriteMs();
    this.writes++;
    this.#confirmedAtMs = elapsedMs() + confirmWriteMs;
    this.#commitTimer ??= after(confirmWriteMs, () => this.#commit());
  }

  #commit(): void {
    this.#options.beforeCommit();
    if (!this.#commitTimer) return;
    this.#endTransaction("COMMIT");
    this.#committedAlarmAtMs = this.alarmAtMs;
    // A surge may leave thousands of emptied objects, and each open database takes memory.
    if (this.alarmAtMs === null && this.tables.length === 0) {
      this.#database?.close();
      this.#database = undefined;
    }
    this.#options.afterCommit();
  }

  #endTransaction(statement: "COMMIT" | "ROLLBACK"): void {
    if (this.#isInTransaction) this.#database?.control(statement);
    this.#isInTransaction = false;
    cancel(this.#commitTimer);
    this.#commitTimer = undefined;
  }
}
