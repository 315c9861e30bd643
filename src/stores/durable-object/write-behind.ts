import { counterKey, type Meter, type Operation, type Reading } from "../store.ts";
import { type Ceilings, ceilingFor, type Debts, debtsFrom, mergeDebts } from "./debts.ts";
import { keyOf, subjectOf } from "./lines.ts";
import type { Table } from "./table.ts";

/** An idle object loses its memory after 10 s, so an alarm looks in sooner. A timer would be billed as time awake. */
const PERIOD_MS = 6_000;

/** Calls in one period. Starting and stopping cost about five rows, and each alarm one more. */
const CALLS_TO_START = 8;
const CALLS_TO_GO_ON = 3;

const MAX_UNWRITTEN_LINES = 1_000;

/** Callers can invent any number of policies. */
const MAX_CEILINGS = 64;

/** Stored under the key `unwritten`. */
interface Stored {
  readonly ceilings?: Ceilings;
  readonly debts?: Debts;
}

type Spending = readonly [key: string, meter: Meter, units: number];

/** What a call has spent, if all of it may go unwritten: only plain charges under rules that take loans may. */
function spendingIn(operations: readonly Operation[], results: readonly Reading[][]): Spending[] | undefined {
  const spending: Spending[] = [];
  for (const [position, operation] of operations.entries()) {
    if (operation.kind !== "charge" || operation.ticket) return undefined;
    for (const [index, { meter, cost, borrowing }] of operation.items.entries()) {
      const { waitMs, loan, lease } = (results[position] as Reading[])[index] as Reading;
      if (borrowing?.wanted === undefined || lease?.amount || lease?.schedule) return undefined;
      spending.push([
        counterKey(operation.subject, meter),
        meter,
        waitMs > 0 ? 0 : cost + (loan?.amount ?? 0),
      ]);
    }
  }
  return spending;
}

/**
 * Lets a busy object answer leased charges with no write. It first stores a ceiling on what any counter may spend
 * unwritten, and writes all that has changed, together, when one reaches it or when anything else must be written.
 * An object that wakes to find a ceiling was stopped uncleanly. It takes the ceiling as spent, and writes every
 * charge until that debt has aged out, so that however many stops follow, they add nothing to it.
 */
export class WriteBehind {
  debts: Debts | undefined;
  readonly #storage: DurableObjectStorage;
  readonly #table: Table;
  readonly #lines = new Map<string, string>();
  readonly #unitsSpent = new Map<string, number>();
  #ceilings: Ceilings | undefined;
  #periodEndMs = 0;
  #calls = 0;

  constructor(storage: DurableObjectStorage, table: Table, nowMs: number) {
    this.#storage = storage;
    this.#table = table;
    const { ceilings, debts } = storage.kv.get<Stored>("unwritten") ?? {};
    this.debts = debts;
    if (ceilings) this.addDebts(debtsFrom(ceilings, nowMs), nowMs);
  }

  get isOn(): boolean {
    return this.#ceilings !== undefined;
  }

  /** When `review` should next run. Infinite once nothing is stored. */
  get dueAtMs(): number {
    if (this.#ceilings) return this.#periodEndMs;
    return this.debts ? Math.max(...Object.values(this.debts).map(({ untilMs }) => untilMs)) : Infinity;
  }

  get(key: string): string | undefined {
    return this.#lines.get(key) ?? this.#table.get(key);
  }

  /** Takes the lines that a call has changed, and writes them now unless the ceilings cover them. */
  write(
    lines: readonly string[],
    operations: readonly Operation[],
    results: readonly Reading[][],
    mayDefer: boolean,
    nowMs: number,
  ): void {
    for (const line of lines) this.#lines.set(keyOf(line), line);
    const spending = mayDefer && !this.debts && spendingIn(operations, results);
    const isCovered = spending && this.#isBusy(nowMs) && spending.every((each) => this.#spend(each));
    if (!isCovered || this.#lines.size > MAX_UNWRITTEN_LINES) this.#flush(nowMs);
  }

  /** Stops if the object has gone quiet, and forgets debts that have aged out. */
  review(nowMs: number): void {
    if (nowMs < this.dueAtMs) return;
    if (this.debts) this.addDebts({}, nowMs);
    else if (this.#calls < CALLS_TO_GO_ON) this.stop(nowMs);
    this.#beginPeriod(nowMs);
  }

  /** Writes everything, after which the object can stop or hand over its keys at no cost to them. */
  stop(nowMs: number): void {
    if (!this.#ceilings) return;
    this.#flush(nowMs);
    this.#ceilings = undefined;
    this.#save();
  }

  /** Also for the debts that come with keys from another object. */
  addDebts(debts: Debts, nowMs: number): void {
    this.stop(nowMs);
    const merged = mergeDebts(this.debts ?? {}, debts, nowMs);
    this.debts = Object.keys(merged).length > 0 ? merged : undefined;
    this.#save();
  }

  #isBusy(nowMs: number): boolean {
    if (!this.#ceilings && nowMs >= this.#periodEndMs) this.#beginPeriod(nowMs);
    return ++this.#calls >= CALLS_TO_START || this.isOn;
  }

  #beginPeriod(nowMs: number): void {
    this.#periodEndMs = nowMs + PERIOD_MS;
    this.#calls = 0;
  }

  /** False if it does not fit under the ceiling. Where clients of one meter have different limits, the smallest sets it. */
  #spend([key, meter, units]: Spending): boolean {
    const own = ceilingFor(meter);
    const ceiling = this.#ceilings?.[meter.id];
    if (!ceiling || own.units < ceiling.units || own.countsForMs > ceiling.countsForMs) {
      if (!ceiling && Object.keys(this.#ceilings ?? {}).length >= MAX_CEILINGS) return false;
      const both = {
        units: Math.min(own.units, ceiling?.units ?? Infinity),
        countsForMs: Math.max(own.countsForMs, ceiling?.countsForMs ?? 0),
      };
      this.#ceilings = { ...this.#ceilings, [meter.id]: both };
      this.#save();
      return false;
    }
    const spent = (this.#unitsSpent.get(key) ?? 0) + units;
    this.#unitsSpent.set(key, spent);
    return spent <= ceiling.units;
  }

  #flush(nowMs: number): void {
    const lines = [...this.#lines.values()];
    this.#table.write(lines, new Set(lines.map(subjectOf)).size, nowMs);
    this.#lines.clear();
    this.#unitsSpent.clear();
  }

  #save(): void {
    const stored: Stored = { ceilings: this.#ceilings, debts: this.debts };
    if (stored.ceilings || stored.debts) this.#storage.kv.put("unwritten", stored);
    else this.#storage.kv.delete("unwritten");
  }
}
