import { sleep } from "../../src/limiter/background.ts";
import { MemoryStore } from "../../src/stores/memory.ts";
import { Pacer } from "../../src/stores/pacer.ts";
import type { Operation, Reading, Store } from "../../src/stores/store.ts";
import { Ceiling, type Conditions } from "../conditions.ts";

/** Durable Objects as the simulation has them: the real ledger and pacer, at a distance and with a ceiling. */
export class SimulatedStore implements Store {
  readonly callsByShard = new Map<string, number>();
  readonly #conditions: Conditions;
  readonly #counts = new MemoryStore();
  readonly #objects = new Map<string, { pacer: Pacer; ceiling: Ceiling }>();

  constructor(conditions: Conditions) {
    this.#conditions = conditions;
  }

  async execute(shard: string, operations: readonly Operation[]): Promise<Reading[][]> {
    const { roundTripMs = 0, callsPerSecond, lostReplies = 0 } = this.#conditions;
    const oneWay = (): Promise<void> => sleep(roundTripMs * (0.25 + Math.random() / 2));
    const object = this.#objects.get(shard) ?? { pacer: new Pacer(), ceiling: new Ceiling() };
    this.#objects.set(shard, object);
    this.callsByShard.set(shard, (this.callsByShard.get(shard) ?? 0) + 1);
    await oneWay();
    try {
      object.ceiling.admit(Date.now(), callsPerSecond);
      const results = object.pacer.pace(
        operations,
        await this.#counts.execute(shard, operations),
        Date.now(),
      );
      if (Math.random() < lostReplies) throw new Error("Connection lost");
      return results;
    } finally {
      await oneWay();
    }
  }
}
