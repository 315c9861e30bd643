import { Callers } from "./callers.ts";
import type { Records } from "./counter.ts";
import { applyOperation } from "./ledger.ts";
import { Pacer } from "./pacer.ts";
import type { Operation, Reading } from "./store.ts";

/** The ledger of an object that many isolates call. It tells them how many they are, and paces their leases. */
export class SharedLedger {
  readonly #callers = new Callers();
  readonly #pacer = new Pacer();

  /** Carries out one isolate's call. Isolates of the first release do not say which they are. */
  apply(
    records: Records,
    operations: readonly Operation[],
    isolate: number | undefined,
    nowMs: number,
  ): Reading[][] {
    const results = operations.map((operation) => {
      const callers = isolate === undefined ? 1 : this.#callers.add(operation.subject, isolate, nowMs);
      const readings = applyOperation(records, operation, nowMs);
      return callers > 1 ? readings.map((reading) => ({ ...reading, callers })) : readings;
    });
    return this.#pacer.pace(operations, results, nowMs);
  }
}
