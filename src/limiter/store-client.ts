import type { Sample } from "../algorithms/adaptive.ts";
import type { Operation, Reading, Store, StoreName, Ticket } from "../stores/store.ts";
import { StoreFailure } from "./breaker.ts";
import { type Check, type Context, type Group, reportedName, type Verdict } from "./check.ts";
import { directTo } from "./direct.ts";
import type { EventLog } from "./event-log.ts";
import { Fallback } from "./fallback.ts";
import type { Soon } from "./maybe-promise.ts";
import type { Observer } from "./observer.ts";
import { RefusalMemory } from "./refusal-memory.ts";
import { type Answer, type Carrier, Dispatcher } from "./transport.ts";

export interface StoreClientOptions {
  readonly openStore: (name: StoreName) => Store;
  readonly storeTimeoutMs: number;
  /** The share of a limit that this isolate may admit by itself while the store fails. */
  readonly localShare: number;
  readonly log: EventLog;
  readonly observer?: Observer;
  readonly now: () => number;
}

const operationOn = (kind: Operation["kind"], { subject, checks }: Group, ticket?: Ticket): Operation => ({
  kind,
  subject,
  items: checks,
  ticket,
});

/** Puts groups to their stores, remembers what they say, and answers for one that fails. */
export class StoreClient {
  readonly refusals = new RefusalMemory();
  readonly #options: StoreClientOptions;
  readonly #carriers = new Map<StoreName, Carrier>();
  readonly #fallback: Fallback;
  readonly #log: EventLog;
  readonly #now: () => number;

  constructor(options: StoreClientOptions) {
    const { localShare, log, now } = options;
    this.#options = options;
    this.#fallback = new Fallback(localShare, this.refusals, now);
    this.#log = log;
    this.#now = now;
  }

  weigh(group: Group): void {
    this.#carrierFor(group).weigh(group.shard, group.subject);
  }

  ask(kind: "charge" | "peek", group: Group, context: Context, ticket?: Ticket): Soon<Verdict[]> {
    const askedAtMs = this.#now();
    const sending = this.#carrierFor(group).send(group.shard, operationOn(kind, group, ticket), context);
    // A store that answers at once needs nothing remembered for it.
    if (Array.isArray(sending)) return verdictsOf(group.checks, sending);
    return sending.then((answer) =>
      answer instanceof StoreFailure
        ? this.decideWithout(answer, kind, group, context, ticket)
        : this.#learn(group.checks, answer, askedAtMs),
    );
  }

  /** Decides by the failure policy. */
  decideWithout(
    failure: StoreFailure,
    kind: "charge" | "peek",
    group: Group,
    context: Context,
    ticket?: Ticket,
  ): Verdict[] {
    this.#report(failure, group, context);
    const flooding =
      failure.overloaded && this.#carrierFor(group).isAmongHeaviest(group.shard, group.subject);
    return this.#fallback.decide(operationOn(kind, group, ticket), group.checks, flooding);
  }

  /**
   * Applies a change to the store and to the local counts, since either may hold what it is about.
   * False if its ticket was open in neither. Throws if the store does not confirm it.
   */
  async change(
    kind: "reset" | "settle" | "renew",
    group: Group,
    context: Context,
    ticket?: Ticket,
  ): Promise<boolean> {
    const operation = operationOn(kind, group, ticket);
    const local = this.#fallback.apply(operation);
    const answer = await this.#carrierFor(group).send(group.shard, operation, context);
    this.#changed(group, answer, context);
    if (answer instanceof StoreFailure) throw new Error(`The ${kind} was not confirmed. ${answer.message}`);
    return answer[0]?.waitMs === 0 || local[0]?.waitMs === 0;
  }

  /** Settles a ticket in the background. */
  release(group: Group, context: Context, ticket: Ticket): void {
    const operation = operationOn("settle", group, ticket);
    this.#fallback.apply(operation);
    this.#carrierFor(group).post(group.shard, operation, context, (answer, sender) =>
      this.#changed(group, answer, sender),
    );
  }

  /** Sends an operation that no request waits for. `then` may run in another request, or never. */
  post(
    kind: Operation["kind"],
    group: Group,
    context: Context,
    then?: (answer: Answer, context: Context) => void,
  ): void {
    this.#carrierFor(group).post(group.shard, operationOn(kind, group), context, (answer, sender) => {
      if (!(answer instanceof StoreFailure)) {
        for (const verdict of verdictsOf(group.checks, answer)) this.#fallback.learn(verdict, this.#now());
      }
      then?.(answer, sender);
    });
  }

  pool(group: Group, sample: Sample, context: Context, then: (answer: Answer) => void): void {
    this.#carrierFor(group).post(
      group.shard,
      { ...operationOn("pool", group), sample },
      context,
      (answer, sender) => {
        if (answer instanceof StoreFailure) this.#report(answer, group, sender);
        then(answer);
      },
    );
  }

  /** Takes back what a group was charged here. If the store fails now, the charge stands. */
  async refund(group: Group, verdicts: readonly Verdict[], context: Context, ticket?: Ticket): Promise<void> {
    const spentIn = (place: Verdict["source"]): Group => ({
      ...group,
      checks: verdicts
        .filter(({ source, reading }) => source === place && reading.waitMs === 0)
        .map(({ check, reading }) => ({ ...check, stamp: reading.stamp })),
    });
    this.#fallback.apply(operationOn("refund", spentIn("local-count"), ticket));
    const stored = spentIn("store");
    if (stored.checks.length === 0) return;
    const answer = await this.#carrierFor(group).send(
      group.shard,
      operationOn("refund", stored, ticket),
      context,
    );
    this.#changed(stored, answer, context);
  }

  /** After a change, what was remembered no longer holds. */
  #changed(group: Group, answer: Answer, context: Context): void {
    if (answer instanceof StoreFailure) this.#report(answer, group, context);
    else if (answer[0]?.waitMs === 0) this.#learn(group.checks, answer, this.#now());
  }

  #learn(checks: readonly Check[], readings: readonly Reading[], askedAtMs: number): Verdict[] {
    const nowMs = this.#now();
    const verdicts = verdictsOf(checks, readings);
    this.refusals.learn(verdicts, askedAtMs, nowMs);
    for (const verdict of verdicts) this.#fallback.learn(verdict, nowMs);
    return verdicts;
  }

  #report(failure: StoreFailure, { checks }: Group, context: Context): void {
    for (const { limit } of checks) {
      this.#log.record({ event: "degraded", rule: reportedName(limit), detail: failure.message }, context);
    }
  }

  #carrierFor({ store }: Group): Carrier {
    return this.#carriers.get(store) ?? this.#open(store);
  }

  #open(name: StoreName): Carrier {
    const { openStore, storeTimeoutMs, observer, now } = this.#options;
    const store = openStore(name);
    const carrier = store.apply
      ? directTo(store.apply.bind(store))
      : new Dispatcher(store, storeTimeoutMs, now, (elapsedMs, failed) =>
          observer?.called(name, elapsedMs, failed),
        );
    this.#carriers.set(name, carrier);
    return carrier;
  }
}

const verdictsOf = (checks: readonly Check[], readings: readonly Reading[]): Verdict[] =>
  checks.map((check, index) => ({ check, reading: readings[index] as Reading, source: "store" }));
