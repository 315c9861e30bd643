import { DatabaseSync, type SQLInputValue, type StatementSync } from "node:sqlite";

const MAX_BINDINGS = 100;
const MAX_VALUE_BYTES = 2_000_000;

export interface QueryResult {
  readonly columnNames: string[];
  readonly rows: unknown[][];
  /** An estimate: the rows returned or changed, or the whole table where no index serves the query. */
  readonly rowsRead: number;
  /** Index rows, which Cloudflare also bills, are left out. */
  readonly rowsWritten: number;
}

interface Prepared {
  readonly statement: StatementSync;
  readonly columnNames: string[];
  readonly kind: "read" | "write" | "schema";
  readonly scannedTables: string[];
  /** The statements that follow this one in the same query. */
  readonly rest: string;
}

function toBinding(value: unknown): SQLInputValue {
  const binding = value instanceof ArrayBuffer ? new Uint8Array(value) : (value ?? null);
  const hasLength = typeof binding === "string" || binding instanceof Uint8Array;
  if (hasLength && binding.length > MAX_VALUE_BYTES) throw new Error("string or blob too big: SQLITE_TOOBIG");
  return binding as SQLInputValue;
}

/** An object's SQLite database, in memory, with Cloudflare's limits on a query. */
export class Database {
  readonly #sqlite = new DatabaseSync(":memory:");
  readonly #prepared = new Map<string, Prepared>();

  /** Runs a statement of the platform's own, such as one that begins a transaction. */
  control(query: string): unknown[][] {
    return this.#prepare(query).statement.all() as unknown as unknown[][];
  }

  tables(): string[] {
    const query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'";
    return this.control(query).map(([name]) => name as string);
  }

  query(query: string, values: readonly unknown[]): QueryResult {
    if (values.length > MAX_BINDINGS) throw new Error("too many SQL variables: SQLITE_ERROR");
    if (/^\s*(BEGIN|COMMIT|ROLLBACK|SAVEPOINT|RELEASE)\b/i.test(query)) {
      throw new Error("Use transactionSync() in place of SQL transaction statements.");
    }
    const { statement, columnNames, kind, scannedTables, rest } = this.#prepare(query);
    const version = kind === "schema" && this.#number("PRAGMA schema_version");
    const rows = statement.all(...(rest ? [] : values.map(toBinding))) as unknown as unknown[][];
    let rowsWritten = kind === "write" ? this.#number("SELECT changes()") : 0;
    if (kind === "schema" && version !== this.#number("PRAGMA schema_version")) rowsWritten = 1;
    let rowsRead = Math.max(rows.length, rowsWritten);
    // A scan with a limit may have stopped early.
    if (scannedTables.length > 0 && !(rows.length > 0 && /\bLIMIT\b/i.test(query))) {
      for (const table of scannedTables) {
        rowsRead = Math.max(rowsRead, this.#number(`SELECT count(*) FROM "${table}"`));
      }
    }
    if (!rest) return { columnNames, rows, rowsRead, rowsWritten };
    const last = this.query(rest, values);
    return { ...last, rowsRead: rowsRead + last.rowsRead, rowsWritten: rowsWritten + last.rowsWritten };
  }

  close(): void {
    this.#sqlite.close();
  }

  #number(query: string): number {
    return this.control(query)[0]?.[0] as number;
  }

  #prepare(query: string): Prepared {
    const known = this.#prepared.get(query);
    if (known) return known;
    const statement = this.#sqlite.prepare(query);
    statement.setReturnArrays(true);
    const text = statement.sourceSQL;
    const isWrite = /^\s*(WITH\b.*\b)?(INSERT|UPDATE|DELETE|REPLACE)\s/is.test(text);
    const kind = /^\s*(CREATE|DROP|ALTER)\b/i.test(text) ? "schema" : isWrite ? "write" : "read";
    const prepared: Prepared = {
      statement,
      kind,
      columnNames: statement.columns().map(({ name }) => name),
      scannedTables: kind === "schema" ? [] : this.#tablesScannedBy(text),
      rest: query.slice(text.length).trim(),
    };
    this.#prepared.set(query, prepared);
    return prepared;
  }

  #tablesScannedBy(query: string): string[] {
    if (!/\bFROM\b|^\s*UPDATE\b/i.test(query) || query.includes("sqlite_master")) return [];
    const plan = this.#sqlite.prepare(`EXPLAIN QUERY PLAN ${query}`).all();
    // SQLite calls it a search, with no index named, when it reads a whole table for min() or max().
    const scanned = plan.map(({ detail }) => /^SCAN (\w+)|^SEARCH (\w+)$/.exec(String(detail)));
    return this.tables().filter((table) => scanned.some((match) => (match?.[1] ?? match?.[2]) === table));
  }
}
