import { homeOf, legacyShardOf, type Placement, roleOf } from "../placement.ts";
import { decodeReply, encodeCall } from "../protocol.ts";
import type { Operation, Reading, Store } from "../store.ts";
import { type Caller, callObject, FIRST, type Namespace, type Redirect } from "./messages.ts";
import { Routes } from "./routes.ts";

/** A route is an object's name, or `>shard>home`. That keeps calls apart by the legacy shard that they have left. */
const VIA = ">";

/** Keeps counters in `CounterShard` objects, and follows them as they move. */
export class DurableObjectStore implements Store {
  readonly routes = new Routes();
  readonly #namespace: Namespace;
  readonly #id = Math.floor(Math.random() * 2 ** 48);
  readonly #self: Pick<Caller, "shards" | "isForwarded" | "via">;

  constructor(namespace: Namespace, self: Pick<Caller, "shards" | "isForwarded" | "via"> = {}) {
    this.#namespace = namespace;
    this.#self = self;
  }

  locate(subject: string, placement: Placement): string {
    const home = homeOf(subject, placement);
    if (!this.routes.mayBeInLegacyShard(home, subject)) return this.routes.follow(home, subject);
    const shard = legacyShardOf(subject, placement);
    return this.routes.hasLeft(shard, subject) ? `${VIA}${shard}${VIA}${home}` : shard;
  }

  async execute(
    route: string,
    operations: readonly Operation[],
    sawOverload = false,
  ): Promise<(Reading[] | null)[]> {
    const [, via, name = route] = route.startsWith(VIA) ? route.split(VIA) : [];
    const role = roleOf(name);
    const caller: Caller = {
      id: this.#id,
      via,
      ...this.#self,
      sawOverload: sawOverload || undefined,
    };
    // An object that still runs the first release must not count under a name of this one, so it is made to refuse.
    const version = role === "home" || role === "child" ? 2 : 1;
    try {
      const reply = await callObject(this.#namespace, name, encodeCall(operations, version, caller));
      const { results, redirect } = decodeReply<Redirect>(reply, operations);
      if (redirect) this.routes.learn(name, redirect);
      return results;
    } catch (error) {
      if (role !== "home" || !String(error).includes("speaks protocol 1")) throw error;
      this.routes.learn(name, { to: "legacy", after: FIRST });
      return operations.map(() => null);
    }
  }
}
