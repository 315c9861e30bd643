import { homeAfter } from "../placement.ts";
import { itemsOf, NEVER_MS, type Operation, type Reading, readingOf } from "../store.ts";
import { isOverloaded, type Namespace } from "./messages.ts";
import { DurableObjectStore } from "./store.ts";
import { pause, within } from "./timers.ts";

/** An isolate of the first release waits for a second by default, and then counts by itself. */
const DEADLINE_MS = 700;
const RETRY_MS = 25;

/** What such an isolate is told where there is no true answer. A failure would make it count by itself. */
function refusal(operation: Operation): Reading[] {
  if (operation.kind === "pool") return [readingOf(0, { state: { shares: [], reportEveryMs: 1_000 } })];
  const asksToPass = operation.kind === "charge" || operation.kind === "peek";
  return itemsOf(operation).map(() => readingOf(asksToPass ? 1_000 : NEVER_MS));
}

/** Isolates of the first release cannot follow a redirect, so a legacy shard follows it for them. */
export class Forwarder {
  readonly #name: string;
  readonly #store: DurableObjectStore;

  constructor(name: string, namespace: Namespace) {
    this.#name = name;
    this.#store = new DurableObjectStore(namespace, { isForwarded: true, via: name });
  }

  /** Fills in the results that are null. It never throws, and never sends an operation again that may have run. */
  async complete(
    operations: readonly Operation[],
    given: readonly (Reading[] | null)[],
  ): Promise<Reading[][]> {
    const results = [...given];
    const untilMs = Date.now() + DEADLINE_MS;
    let sawOverload = false;
    const forward = async (name: string, indexes: number[]): Promise<void> => {
      const batch = indexes.map((index) => operations[index] as Operation);
      const answers = await this.#store.execute(name, batch, sawOverload).catch((error) => {
        sawOverload ||= isOverloaded(error);
        return isOverloaded(error) ? [] : batch.map(refusal);
      });
      for (const [position, index] of indexes.entries()) results[index] = answers[position] ?? null;
    };
    const forwardAll = async (): Promise<void> => {
      for (
        let round = 0;
        results.includes(null) && Date.now() < untilMs && round * RETRY_MS < DEADLINE_MS;
        round++
      ) {
        if (round > 1) await pause(RETRY_MS);
        const open = [...results.keys()].filter((index) => results[index] === null);
        const byObject = Map.groupBy(open, (index) => this.#locate((operations[index] as Operation).subject));
        await Promise.all(Array.from(byObject, ([name, indexes]) => forward(name, indexes)));
      }
    };
    await within(DEADLINE_MS, forwardAll());
    return operations.map((operation, index) => results[index] ?? refusal(operation));
  }

  #locate(subject: string): string {
    return this.#store.routes.follow(homeAfter(this.#name, subject), subject);
  }
}
