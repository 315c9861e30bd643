import { sleep } from "../../src/limiter/background.ts";
import { ExpiringMap } from "../../src/stores/expiring-map.ts";
import { SharedLedger } from "../../src/stores/shared-ledger.ts";
import type { Operation, Reading, Store } from "../../src/stores/store.ts";
import { Ceiling, type Conditions } from "../conditions.ts";

/** Durable Objects as the simulation has them: the real ledger and pacer, at a distance and with a ceiling. */
export class SimulatedStore implements Store {
  readonly callsByShard = new Map<string, number>();
  readonly #conditions: Conditions;
  readonly #counts = new ExpiringMap(() => Date.now());
  readonly #objects = new Map<string, { ledger: SharedLedger; ceiling: Ceiling }>();

  constructor(conditions: Conditions) {
    this.#conditions = conditions;
  }

  async execute(shard: string, operations: readonly Operation[], isolate?: number): Promise<Reading[][]> {
    const { roundTripMs = 0, callsPerSecond, lostReplies = 0 } = this.#conditions;
    const oneWay = (): Promise<void> => sleep(roundTripMs * (0.25 + Math.random() / 2));
    const object = this.#objects.get(shard) ?? { ledger: new SharedLedger(), ceiling: new Ceiling() };
    this.#objects.set(shard, object);
    this.callsByShard.set(shard, (this.callsByShard.get(shard) ?? 0) + 1);
    await oneWay();
    try {
      object.ceiling.admit(Date.now(), callsPerSecond);
      const results = object.ledger.apply(this.#counts, operations, isolate, Date.now());
      if (Math.random() < lostReplies) throw new Error("Connection lost");
      return results;
    } finally {
      await oneWay();
    }
  }
}
