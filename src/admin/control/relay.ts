import { sleep } from "../../limiter/background.ts";
import { type Counts, mergeCounts, NO_COUNTS } from "../stats/counts.ts";
import type { Snapshot, Sync, SyncReply } from "./messages.ts";

/** A relay calls the primary at most this often for each deployed Worker, however many isolates call it. */
const RELAY_LAG_MS = 1_000;

/** An isolate waits longer than this for its relay, so a silent primary leaves time to answer from the copy. */
const PRIMARY_PATIENCE_MS = 600;

/** Stands between many isolates and the primary: it gathers their counts, and keeps a copy of what is in force. */
export class Relay {
  readonly #ctx: DurableObjectState;
  readonly #callPrimary: (sync: Sync) => Promise<SyncReply>;
  readonly #calls = new Map<string, { atMs: number; reply: Promise<SyncReply | undefined> }>();
  #snapshot: Snapshot | undefined;
  #pending: Counts = NO_COUNTS;
  #willForward = false;

  constructor(ctx: DurableObjectState, callPrimary: (sync: Sync) => Promise<SyncReply>) {
    this.#ctx = ctx;
    this.#callPrimary = callPrimary;
    this.#snapshot = ctx.storage.kv.get("snapshot");
  }

  async sync(sync: Sync): Promise<SyncReply> {
    const nowMs = Date.now();
    this.#pending = mergeCounts([this.#pending, sync.counts]);
    for (const [hash, { atMs }] of this.#calls) if (nowMs - atMs >= RELAY_LAG_MS) this.#calls.delete(hash);
    let call = sync.deploy.source === undefined ? this.#calls.get(sync.deploy.hash) : undefined;
    if (call) {
      this.#forwardLater(sync);
    } else {
      call = {
        atMs: nowMs,
        reply: Promise.race([this.#forward(sync), sleep(PRIMARY_PATIENCE_MS).then(() => undefined)]),
      };
      this.#calls.set(sync.deploy.hash, call);
    }
    const reply = await call.reply;
    if (reply === "send-source") return reply;
    return this.#snapshot && this.#snapshot.revision > sync.revision ? this.#snapshot : "unchanged";
  }

  #forwardLater(sync: Sync): void {
    if (this.#willForward || this.#pending.rules.length + this.#pending.stores.length === 0) return;
    this.#willForward = true;
    void sleep(RELAY_LAG_MS).then(() => {
      this.#willForward = false;
      return this.#forward(sync);
    });
  }

  /** Counts in a call that fails are dropped, since they may have arrived. */
  async #forward(sync: Sync): Promise<SyncReply | undefined> {
    const counts = this.#pending;
    this.#pending = NO_COUNTS;
    const reply = await this.#callPrimary({ ...sync, counts, revision: this.#snapshot?.revision ?? 0 }).catch(
      () => undefined,
    );
    if (typeof reply === "object" && reply.revision > (this.#snapshot?.revision ?? 0)) {
      this.#snapshot = reply;
      this.#ctx.storage.kv.put("snapshot", reply);
    }
    return reply;
  }
}
