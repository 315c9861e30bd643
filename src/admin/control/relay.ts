import { awaitShared } from "../../limiter/background.ts";
import { mergeSteps, packSteps, type Step, unpackSteps } from "../stats/steps.ts";
import { DeferredWork } from "./deferred-work.ts";
import { RELAY_LAG_MS, type Snapshot, type Sync, type SyncReply } from "./messages.ts";

/** An isolate waits longer than this for its relay, so a silent primary leaves time to answer from the copy. */
const PRIMARY_PATIENCE_MS = 600;

/** Stands between many isolates and the primary: it gathers their counts, and keeps a copy of what is in force. */
export class Relay {
  readonly #storage: DurableObjectStorage;
  readonly #callPrimary: (sync: Sync) => Promise<SyncReply>;
  readonly #deferred: DeferredWork;
  readonly #calls = new Map<string, { atMs: number; reply: Promise<SyncReply | undefined> }>();
  #snapshot: Snapshot | undefined;
  #pending: Step[] = [];
  #latest: Sync | undefined;

  constructor(storage: DurableObjectStorage, callPrimary: (sync: Sync) => Promise<SyncReply>) {
    this.#storage = storage;
    this.#callPrimary = callPrimary;
    this.#deferred = new DeferredWork(storage);
    this.#snapshot = storage.kv.get("snapshot");
  }

  async sync(sync: Sync): Promise<SyncReply> {
    const nowMs = Date.now();
    this.#latest = sync;
    this.#pending = mergeSteps([...this.#pending, ...unpackSteps(sync.counts, nowMs)]);
    for (const [hash, { atMs }] of this.#calls) if (nowMs - atMs >= RELAY_LAG_MS) this.#calls.delete(hash);
    let call = sync.deploy.source === undefined ? this.#calls.get(sync.deploy.hash) : undefined;
    if (!call) {
      const reply = awaitShared<SyncReply | undefined>(
        (resolve) => this.#forward(sync).then(resolve),
        PRIMARY_PATIENCE_MS,
        () => undefined,
      );
      call = { atMs: nowMs, reply };
      this.#calls.set(sync.deploy.hash, call);
    }
    // The next call to the primary takes these counts along. The alarm is for when none comes.
    if (this.#pending.length > 0) this.#deferred.schedule(nowMs);
    const reply = await call.reply;
    if (reply === "send-source") return reply;
    return this.#snapshot && this.#snapshot.revision > sync.revision ? this.#snapshot : "unchanged";
  }

  async alarm(): Promise<void> {
    this.#deferred.begin();
    if (this.#latest && this.#pending.length > 0) await this.#forward(this.#latest);
  }

  /** Counts in a call that fails are dropped, since they may have arrived. */
  async #forward(sync: Sync): Promise<SyncReply | undefined> {
    const counts = packSteps(this.#pending.splice(0));
    const reply = await this.#callPrimary({ ...sync, counts, revision: this.#snapshot?.revision ?? 0 }).catch(
      () => undefined,
    );
    if (typeof reply === "object" && reply.revision > (this.#snapshot?.revision ?? 0)) {
      this.#snapshot = reply;
      this.#storage.kv.put("snapshot", reply);
    }
    return reply;
  }
}
