import { type Clock, systemClock } from "./clock.ts";
import type { Records } from "./counter.ts";
import { ExpiringMap } from "./expiring-map.ts";
import { applyOperation } from "./ledger.ts";
import type { Meter, Operation, Reading, Store } from "./store.ts";

/**
 * Counts in this process alone, for tests. Pass it as `env.COUNTERS`, and it takes the place of every store.
 *
 * @example
 * const clock = new ManualClock();
 * await app.request("/", {}, { COUNTERS: new MemoryStore(clock) });
 */
export class MemoryStore implements Store {
  readonly clock: Clock;
  readonly #records: Records;

  constructor(clock: Clock = systemClock) {
    this.clock = clock;
    const emptyMap = (): Records => new ExpiringMap(() => clock.now());
    const byMeter = new Map<string, Records>();
    this.#records = Object.assign(emptyMap(), {
      of: ({ id }: Meter) => byMeter.get(id) ?? (byMeter.set(id, emptyMap()).get(id) as Records),
    });
  }

  async execute(_shard: string, operations: readonly Operation[]): Promise<Reading[][]> {
    return operations.map((operation) => this.apply(operation));
  }

  apply(operation: Operation): Reading[] {
    return applyOperation(this.#records, operation, this.clock.now());
  }
}
