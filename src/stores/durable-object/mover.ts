import { childrenOf, countPeers, DEFAULT_LEGACY_SHARDS, legacyShardFor } from "../placement.ts";
import type { Holdings } from "./holdings.ts";
import {
  type Caller,
  callObject,
  FIRST,
  isOverloaded,
  type Namespace,
  type PeerMessage,
  type Piece,
  type Status,
} from "./messages.ts";
import { pause } from "./timers.ts";

/** With fewer children, a surge would need more rounds of splitting than it leaves time for. */
const FANOUT = 8;
const MAX_FANOUT = 64;

/** Enough objects in one home for ten million calls a second. */
const MAX_PEERS = FANOUT ** 5;

/** Children that take fewer calls than this together are merged. It is half the rate at which one splits. */
const MERGE_CALLS_PER_SECOND = 160;

const ASK_CHILDREN_EVERY_MS = 300_000;

/** A child that has said it is quiet does not split for this long, since its parent may be about to merge it. */
const MERGE_NOTICE_MS = 1_000;

/** How soon a move that was cut short is taken up again, if no call comes first. */
const RESUME_AFTER_MS = 2_000;

const MAX_TRIES = 20;
const RETRY_MS = 50;

const MAX_LEGACY_SHARDS = 10_000;

/** Decides when an object's keys should move, and carries the messages that move them. Every step can be repeated. */
export class Mover {
  readonly #holdings: Holdings;
  readonly #namespace: () => Namespace;
  /** At most one of each is under way. */
  #sending: Promise<void> | undefined;
  #findingSenders: Promise<void> | undefined;
  /** A legacy shard has failed to answer, as one does that still runs the first release. */
  isHeldUp = false;
  #askedAtMs = Number.NEGATIVE_INFINITY;
  #piece = Promise.withResolvers<void>();

  constructor(holdings: Holdings, namespace: () => Namespace) {
    this.#holdings = holdings;
    this.#namespace = namespace;
  }

  /** Until then, an object has had too few calls to be judged by. */
  get isLongSinceMove(): boolean {
    return Date.now() - (this.#holdings.state.savedAtMs ?? 0) >= ASK_CHILDREN_EVERY_MS / 2;
  }

  /** Called for each call. Begins a split if the object is busy, or if the rules want more objects. Says whether it did. */
  adjust(isBusy: boolean, { shards, isForwarded }: Caller): boolean {
    const holdings = this.#holdings;
    if (holdings.role === "child" && !isForwarded) holdings.noteShards(shards);
    if (!isBusy && (shards ?? 1) === 1) return false;
    const canSplit =
      holdings.isSettled &&
      /#(keys|addresses)/.test(holdings.name) &&
      Date.now() - this.#askedAtMs >= MERGE_NOTICE_MS;
    const fanout = Math.min(MAX_FANOUT, Math.max(isBusy ? FANOUT : 1, this.#objectsWanted(shards)));
    if (!canSplit || fanout === 1 || countPeers(holdings.name) >= MAX_PEERS) return false;
    holdings.beginSplit(fanout, shards, Date.now());
    return true;
  }

  /** Its parent has asked whether it is quiet. */
  noteAsked(callsPerSecond: number): void {
    if (callsPerSecond < MERGE_CALLS_PER_SECOND) this.#askedAtMs = Date.now();
  }

  /** When `resume` should next be called. */
  dueAtMs(nowMs: number): number {
    const { isSending, state } = this.#holdings;
    if (isSending || (state.fanout && state.arrived)) return nowMs + RESUME_AFTER_MS;
    return state.fanout ? nowMs + ASK_CHILDREN_EVERY_MS : Number.POSITIVE_INFINITY;
  }

  /** Goes on with a move that was cut short, or looks at whether the children should be merged. */
  async resume(): Promise<void> {
    const { isSending, state } = this.#holdings;
    if (isSending) await this.send();
    else if (state.fanout && (state.arrived || this.isLongSinceMove))
      await this.#mergeIfQuiet().catch(() => {});
  }

  /** Sends what is left to send. It ends early if a receiver fails, and the next call or alarm takes it up again. */
  send(): Promise<void> {
    this.#sending ??= this.#sendPieces()
      .catch(() => pause(RETRY_MS))
      .finally(() => {
        this.#sending = undefined;
        this.#endPiece();
      });
    return this.#sending;
  }

  /** Resolves when the piece that is on its way has arrived, or has failed to. */
  pieceEnded(): Promise<void> {
    return this.#sending ? this.#piece.promise : Promise.resolve();
  }

  async #mergeIfQuiet(): Promise<void> {
    const holdings = this.#holdings;
    const { fanout = 0, arrived, moveId } = holdings.state;
    const children = childrenOf(holdings.name, fanout);
    if (!arrived) {
      const statuses = await this.#askAll(children, { type: "status" });
      const callsPerSecond = statuses.reduce((sum, status) => sum + status.callsPerSecond, 0);
      const isQuiet = statuses.every(({ canMerge }) => canMerge) && callsPerSecond < MERGE_CALLS_PER_SECOND;
      const areWanted =
        children.length <= this.#objectsWanted(Math.max(...statuses.map(({ shards = 1 }) => shards))) &&
        statuses.some(({ hasRecords }) => hasRecords);
      // Its own parent may have made it begin a merge while it waited.
      if (!isQuiet || areWanted || holdings.state.moveId !== moveId) return;
      holdings.beginMerge(Date.now());
    }
    await this.#askAll(children, { type: "hand-over", moveId: holdings.state.moveId as number });
  }

  /** Has the legacy shards send their keys to the homes. It fails quietly while any of them runs the first release. */
  findSenders(legacyShards = DEFAULT_LEGACY_SHARDS): Promise<void> {
    this.#findingSenders ??= this.#takeOver(legacyShards)
      .catch(() => {
        this.isHeldUp = true;
      })
      .finally(() => {
        this.#findingSenders = undefined;
      });
    return this.#findingSenders;
  }

  async #takeOver(legacyShards: number): Promise<void> {
    if (this.isHeldUp) await pause(RESUME_AFTER_MS / 2);
    const senders: string[] = [];
    // The rules may have had more shards than they have now, so the search goes on for as long as it finds records.
    for (
      let count = Math.max(legacyShards, DEFAULT_LEGACY_SHARDS);
      senders.length < MAX_LEGACY_SHARDS;
      count = senders.length
    ) {
      const next = Array.from({ length: count }, (_, index) =>
        legacyShardFor(this.#holdings.name, senders.length + index),
      );
      senders.push(...next);
      if (!(await this.#askAll(next, { type: "status" })).some(({ hasRecords }) => hasRecords)) break;
    }
    const statuses = await this.#askAll(senders, { type: "hand-over", moveId: 0 });
    this.#holdings.noteSenders(
      new Map(senders.map((sender, index) => [sender, statuses[index]?.sentUpTo ?? FIRST])),
    );
  }

  async #sendPieces(): Promise<void> {
    const holdings = this.#holdings;
    const deliver = (pieces: Map<string, Piece>): Promise<unknown> =>
      Promise.all(Array.from(pieces, ([receiver, piece]) => this.#ask(receiver, piece)));
    // The first call to an object is slow, and nothing has to wait for it while nothing is frozen.
    if (holdings.isSending) await deliver(holdings.nextPieces(Date.now(), true));
    while (holdings.isSending) {
      const pieces = holdings.nextPieces(Date.now());
      await deliver(pieces);
      holdings.confirm(pieces.values().next().value as Piece);
      this.#endPiece();
    }
  }

  #endPiece(): void {
    this.#piece.resolve();
    this.#piece = Promise.withResolvers();
  }

  #objectsWanted(shards = 1): number {
    return Math.ceil(shards / countPeers(this.#holdings.name));
  }

  #askAll(names: readonly string[], message: PeerMessage): Promise<Status[]> {
    return Promise.all(names.map((name) => this.#ask(name, message)));
  }

  async #ask(name: string, message: PeerMessage): Promise<Status> {
    const text = JSON.stringify(["peer", name, message]);
    for (let tries = 1; ; tries++) {
      try {
        return JSON.parse(await callObject(this.#namespace(), name, text));
      } catch (error) {
        if (!isOverloaded(error) || tries === MAX_TRIES) throw error;
        await pause(Math.random() * RETRY_MS);
      }
    }
  }
}
