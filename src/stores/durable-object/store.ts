import { locationOf } from "../placement.ts";
import { decodeReply, encodeCall } from "../protocol.ts";
import type { Operation, Reading, Store } from "../store.ts";
import type { CounterShard } from "./counter-shard.ts";

/** Keeps counters in `CounterShard` objects. */
export class DurableObjectStore implements Store {
  readonly #namespace: DurableObjectNamespace<CounterShard>;

  constructor(namespace: DurableObjectNamespace<CounterShard>) {
    this.#namespace = namespace;
  }

  async execute(shard: string, operations: readonly Operation[]): Promise<Reading[][]> {
    const { jurisdiction, region } = locationOf(shard);
    const namespace = jurisdiction ? this.#namespace.jurisdiction(jurisdiction) : this.#namespace;
    // A stub belongs to the request that made it, so each call takes a new one.
    return decodeReply(
      await namespace.getByName(shard, region && { locationHint: region }).execute(encodeCall(operations)),
      operations,
    );
  }
}
