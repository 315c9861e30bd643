import QuickLRU from "quick-lru";
import type { Operation, Reading, Store } from "../stores/store.ts";
import { awaitShared, type Context, SharedJob, sleep } from "./background.ts";
import { Breaker, StoreFailure } from "./breaker.ts";

const MAX_BATCH_OPERATIONS = 256;
const MAX_SHARDS_TRACKED = 1_000;

/** How long a batch waits for more operations. It never waits for another batch's reply. */
const GATHER_MS = 1;

/** A batch still unsent at this age has lost the request that was to send it. */
const ABANDONED_AFTER_MS = 100;

export type Answer = Reading[] | StoreFailure;

type OnCall = (elapsedMs: number, failed: boolean) => void;

interface Batch {
  readonly operations: Operation[];
  readonly waiters: ((answer: Answer) => void)[];
}

interface Shard {
  readonly name: string;
  readonly breaker: Breaker;
  readonly gathering: SharedJob;
  batch: Batch | undefined;
}

/** Carries operations to a distant store: in batches, within a deadline, behind a breaker for each shard. */
export class Transport {
  readonly #store: Store;
  readonly #deadlineMs: number;
  readonly #now: () => number;
  readonly #onCall: OnCall;
  readonly #shards = new QuickLRU<string, Shard>({ maxSize: MAX_SHARDS_TRACKED });
  readonly #batchesUnderWay = new Set<SharedJob>();

  constructor(store: Store, deadlineMs: number, now: () => number, onCall: OnCall) {
    this.#store = store;
    this.#deadlineMs = deadlineMs;
    this.#now = now;
    this.#onCall = onCall;
  }

  /** Sends the operation at most once. Never rejects: a failure is an answer. */
  send(name: string, operation: Operation, context: Context, isUrgent: boolean): Promise<Answer> {
    const shard = this.#shardNamed(name);
    const failure = shard.breaker.block(this.#now());
    if (failure) return Promise.resolve(failure);
    const enqueue = (waiter: (answer: Answer) => void): void => {
      const open = shard.batch;
      if (open && open.operations.length < MAX_BATCH_OPERATIONS && shard.gathering.isRunning) {
        open.operations.push(operation);
        open.waiters.push(waiter);
        return;
      }
      const gathers = !isUrgent || this.#isBusy();
      // The batch serves other requests too, so it must outlive this one's client.
      context.waitUntil(
        this.#deliver(shard, { operations: [operation], waiters: [waiter] }, context, gathers),
      );
    };
    return awaitShared(enqueue, this.#deadlineMs + ABANDONED_AFTER_MS, () => this.#timedOut());
  }

  async #deliver(shard: Shard, batch: Batch, context: Context, gathers: boolean): Promise<void> {
    const job = new SharedJob(this.#now);
    job.begin(this.#deadlineMs);
    this.#batchesUnderWay.add(job);
    if (gathers) {
      const gathered = shard.gathering.begin(ABANDONED_AFTER_MS);
      shard.batch = batch;
      await sleep(GATHER_MS);
      gathered();
    }
    const sentAtMs = this.#now();
    const results = await this.#call(shard, batch.operations, context);
    this.#onCall(this.#now() - sentAtMs, results instanceof StoreFailure);
    this.#batchesUnderWay.delete(job);
    batch.waiters.forEach((waiter, index) => {
      waiter(results instanceof StoreFailure ? results : (results[index] as Reading[]));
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

  #isBusy(): boolean {
    for (const job of this.#batchesUnderWay) {
      if (job.isRunning) return true;
      this.#batchesUnderWay.delete(job);
    }
    return false;
  }

  #timedOut(): StoreFailure {
    return new StoreFailure(`The store gave no answer within ${this.#deadlineMs} ms.`);
  }

  #shardNamed(name: string): Shard {
    let shard = this.#shards.get(name);
    if (!shard) {
      shard = { name, breaker: new Breaker(), gathering: new SharedJob(this.#now), batch: undefined };
      this.#shards.set(name, shard);
    }
    return shard;
  }
}
