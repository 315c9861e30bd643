import QuickLRU from "quick-lru";
import { isGlobal, type Operation, type Reading, type Store } from "../stores/store.ts";
import { Breaker, StoreFailure } from "./breaker.ts";
import type { Context } from "./check.ts";
import { RecentSubjects } from "./recent-subjects.ts";
import { awaitShared, sleep } from "./timers.ts";

const MAX_BATCH_OPERATIONS = 256;
const MAX_SHARDS_TRACKED = 1_000;

/** How long a batch waits for company. It never waits for another batch's reply. */
const GATHER_MS = 1;

/** A batch still unsent at this age has lost the request that was to send it. */
const ABANDONED_AFTER_MS = 100;

export type Answer = Reading[] | StoreFailure;

type Waiter = (answer: Answer, context: Context) => void;

type OnCall = (elapsedMs: number, failed: boolean) => void;

interface Batch {
  readonly openedAtMs: number;
  readonly operations: Operation[];
  readonly waiters: Waiter[];
}

interface Shard {
  readonly name: string;
  readonly breaker: Breaker;
  readonly recent: RecentSubjects;
  gathering: Batch | undefined;
}

/** What takes operations to one store. */
export interface Carrier {
  /** Sends the operation at most once. Never rejects: a failure is an answer. */
  send(shard: string, operation: Operation, context: Context): Reading[] | Promise<Answer>;
  /** The same, for work that no request waits for. `waiter` may run in another request, or never. */
  post(shard: string, operation: Operation, context: Context, waiter: Waiter): void;
  /** Counts a request towards its subject's weight, whether or not it gets as far as a call. */
  weigh(shard: string, subject: string): void;
  isAmongHeaviest(shard: string, subject: string): boolean;
}

/** Carries operations to a distant store: in batches, within a deadline, behind a breaker for each shard. */
export class Dispatcher implements Carrier {
  readonly #store: Store;
  readonly #deadlineMs: number;
  readonly #now: () => number;
  readonly #onCall: OnCall;
  readonly #shards = new QuickLRU<string, Shard>({ maxSize: MAX_SHARDS_TRACKED });
  #batchesUnderWay = 0;

  constructor(store: Store, deadlineMs: number, now: () => number, onCall: OnCall) {
    this.#onCall = onCall;
    this.#store = store;
    this.#deadlineMs = deadlineMs;
    this.#now = now;
  }

  send(shard: string, operation: Operation, context: Context): Promise<Answer> {
    return awaitShared<Answer>(
      (resolve) => this.#enqueue(shard, operation, context, resolve, this.#batchesUnderWay === 0),
      this.#deadlineMs + ABANDONED_AFTER_MS,
      () => this.#timedOut(),
    );
  }

  post(shard: string, operation: Operation, context: Context, waiter: Waiter): void {
    this.#enqueue(shard, operation, context, waiter, false);
  }

  weigh(shard: string, subject: string): void {
    // A site-wide key is busy by nature, and refusing it would refuse everyone.
    if (!isGlobal(subject)) this.#shardNamed(shard).recent.add(subject);
  }

  isAmongHeaviest(shard: string, subject: string): boolean {
    return this.#shardNamed(shard).recent.isAmongHeaviest(subject);
  }

  #enqueue(name: string, operation: Operation, context: Context, waiter: Waiter, atOnce: boolean): void {
    const shard = this.#shardNamed(name);
    const nowMs = this.#now();
    const failure = shard.breaker.block(nowMs);
    const open = shard.gathering;
    if (failure) {
      waiter(failure, context);
    } else if (
      open &&
      open.operations.length < MAX_BATCH_OPERATIONS &&
      nowMs - open.openedAtMs < ABANDONED_AFTER_MS
    ) {
      open.operations.push(operation);
      open.waiters.push(waiter);
    } else {
      // The batch serves other requests too, so it must outlive this one's client.
      context.waitUntil(
        this.#deliver(
          shard,
          { openedAtMs: nowMs, operations: [operation], waiters: [waiter] },
          context,
          atOnce,
        ),
      );
    }
  }

  async #deliver(shard: Shard, batch: Batch, context: Context, atOnce: boolean): Promise<void> {
    this.#batchesUnderWay++;
    if (!atOnce) {
      shard.gathering = batch;
      await sleep(GATHER_MS);
      if (shard.gathering === batch) shard.gathering = undefined;
    }
    const sentAtMs = this.#now();
    const results = await this.#call(shard, batch.operations, context);
    this.#onCall(this.#now() - sentAtMs, results instanceof StoreFailure);
    this.#batchesUnderWay--;
    batch.waiters.forEach((waiter, index) => {
      waiter(results instanceof StoreFailure ? results : (results[index] as Reading[]), context);
    });
  }

  async #call(
    shard: Shard,
    operations: readonly Operation[],
    context: Context,
  ): Promise<Reading[][] | StoreFailure> {
    const call = this.#store.execute(shard.name, operations);
    const deadline = Promise.withResolvers<never>();
    const timer = setTimeout(() => {
      deadline.reject(this.#timedOut());
      // An object queues calls before it says that it is overloaded, so that news tends to come late.
      context.waitUntil(call.catch((error) => shard.breaker.failed(StoreFailure.from(error), this.#now())));
    }, this.#deadlineMs);
    try {
      const results = await Promise.race([call, deadline.promise]);
      shard.breaker.succeeded();
      return results;
    } catch (error) {
      return shard.breaker.failed(StoreFailure.from(error), this.#now());
    } finally {
      clearTimeout(timer);
    }
  }

  #timedOut(): StoreFailure {
    return new StoreFailure(`The store gave no answer within ${this.#deadlineMs} ms.`);
  }

  #shardNamed(name: string): Shard {
    let shard = this.#shards.get(name);
    if (!shard) {
      shard = { name, breaker: new Breaker(), recent: new RecentSubjects(), gathering: undefined };
      this.#shards.set(name, shard);
    }
    return shard;
  }
}
