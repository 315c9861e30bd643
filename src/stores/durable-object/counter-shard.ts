import { DurableObject } from "#platform";
import { LONGEST_WAIT_MS } from "../../algorithms/algorithm.ts";
import { decodeCall, encodeReply } from "../protocol.ts";
import { SharedLedger } from "../shared-ledger.ts";
import type { Operation, Reading } from "../store.ts";
import { collectDebts } from "./debts.ts";
import { Draft } from "./draft.ts";
import { Forwarder } from "./forwarder.ts";
import { Holdings } from "./holdings.ts";
import { Load } from "./load.ts";
import {
  type Caller,
  FIRST,
  type Namespace,
  PEER_PREFIX,
  type PeerMessage,
  type Status,
} from "./messages.ts";
import { Mover } from "./mover.ts";
import { Table } from "./table.ts";
import { within } from "./timers.ts";
import { WriteBehind } from "./write-behind.ts";

/** A call is held for a move that is about to end, but not so long that its isolate could not try elsewhere. */
const HOLD_FOR_TAKE_OVER_MS = 350;
const HOLD_FOR_PIECE_MS = 250;

/** Long enough for a legacy shard with few keys to send them all. */
const HOLD_FOR_HAND_OVER_MS = 2_000;

/** The Durable Object that holds counters. Its keys move to other objects, and back, as its load changes. */
export class CounterShard extends DurableObject<unknown> {
  readonly #ledger = new SharedLedger();
  readonly #load = new Load();
  readonly #table = new Table(this.ctx.storage);
  readonly #writeBehind = new WriteBehind(this.ctx.storage, this.#table, Date.now());
  readonly #holdings = new Holdings(this.ctx.id.name, this.ctx.storage, this.#table, this.#writeBehind);
  readonly #mover = new Mover(this.#holdings, () => this.#namespace);
  #forwarder: Forwarder | undefined;
  #alarmAtMs: number | null = null;

  constructor(ctx: DurableObjectState, env: unknown) {
    super(ctx, env);
    ctx.blockConcurrencyWhile(async () => {
      this.#alarmAtMs = await ctx.storage.getAlarm();
    });
  }

  /** Answers an isolate's call or another object's message. The runtime holds the reply until its writes are durable. */
  execute(message: string): string | Promise<string> {
    if (message.startsWith(PEER_PREFIX)) return this.#answerPeer(JSON.parse(message));
    const { operations, caller } = decodeCall<Caller>(message);
    return this.#holdings.isSettled
      ? encodeReply(this.#apply(operations, caller))
      : this.#answerInPart(operations, caller);
  }

  override async alarm(): Promise<void> {
    this.#alarmAtMs = null;
    const wasForReview = this.#writeBehind.isOn && (this.#table.dueAtMs ?? 0) > Date.now();
    this.#writeBehind.review(Date.now());
    if (!wasForReview) this.#table.sweep(Date.now());
    await this.#mover.resume();
    if (
      this.#table.isEmpty &&
      this.#writeBehind.dueAtMs === Infinity &&
      this.#holdings.canForget(Date.now())
    ) {
      this.#holdings.forget();
      this.#alarmAtMs = null;
      await this.ctx.storage.deleteAll();
    } else this.#setAlarm();
  }

  /** Nothing here awaits, so the operations are atomic. */
  #apply(operations: readonly Operation[], caller: Caller | undefined): Reading[][] {
    const nowMs = Date.now();
    const draft = new Draft(this.#writeBehind);
    const { debts } = this.#writeBehind;
    if (debts) collectDebts(draft, debts, operations, nowMs);
    const results = this.#ledger.apply(
      draft,
      operations,
      caller?.isForwarded ? undefined : caller?.id,
      nowMs,
    );
    const lines = draft.changedLines;
    const mayDefer = this.#holdings.isSettled && this.#holdings.role !== "legacy";
    if (lines.length > 0) this.#writeBehind.write(lines, operations, results, mayDefer, nowMs);
    const splits = caller && this.#mover.adjust(this.#load.add(caller, operations, nowMs), caller);
    if (splits) this.#send();
    if (splits || lines.length > 0) this.#setAlarm();
    return results;
  }

  /** Answers for the subjects that are here, and says where to find the rest. */
  async #answerInPart(operations: readonly Operation[], caller: Caller | undefined): Promise<string> {
    const holdings = this.#holdings;
    const isHere = ({ subject }: Operation): boolean => holdings.find(subject, caller?.via) === "here";
    if (holdings.needsSenders) {
      const finding = this.#findSenders(caller?.shards);
      if (!operations.every(isHere)) await within(HOLD_FOR_TAKE_OVER_MS, finding);
      // Until it is known where the keys are, the caller can only ask again.
      if (this.#mover.hasFoundStrays && !caller?.isForwarded) return encodeReply(operations.map(() => null));
    }
    this.#send();
    if (operations.some(({ subject }) => holdings.find(subject) === "moving"))
      await within(HOLD_FOR_PIECE_MS, this.#mover.pieceEnded());

    const here = operations.filter(isHere);
    const redirect = here.length < operations.length ? holdings.redirect : undefined;
    const answers = here.length > 0 ? this.#apply(here, caller) : [];
    const results = operations.map((operation) => answers[here.indexOf(operation)] ?? null);
    if (caller || !redirect) return encodeReply(results, redirect);
    this.#forwarder ??= new Forwarder(holdings.name, this.#namespace);
    return encodeReply(await this.#forwarder.complete(operations, results));
  }

  async #answerPeer([, name, message]: [string, string, PeerMessage]): Promise<string> {
    const holdings = this.#holdings;
    holdings.learnName(name);
    if ("lines" in message) await this.#mover.receive(message);
    else if (message.type === "hand-over") holdings.beginHandOver(message, Date.now());
    else this.#mover.noteAsked(this.#load.callsPerSecond(Date.now()));
    if (message.type === "piece" && holdings.needsSenders) void this.#findSenders(message.shards);
    this.#setAlarm();
    this.#send();
    if (message.type === "hand-over" && holdings.state.owedMoveId) this.ctx.waitUntil(this.#mover.resume());
    if (message.type === "hand-over") await within(HOLD_FOR_HAND_OVER_MS, this.#mover.pieceEnded());
    return JSON.stringify({
      canMerge: holdings.isSettled && this.#mover.isLongSinceMove,
      hasRecords: holdings.state.hadRecords ?? !this.#table.isEmpty,
      sentUpTo: holdings.state.sent?.[0] ?? FIRST,
      callsPerSecond: this.#load.callsPerSecond(Date.now()),
      shards: holdings.state.shards,
    } satisfies Status);
  }

  #findSenders(shards: number | undefined): Promise<void> {
    const finding = this.#mover.findSenders(shards).then(() => this.#setAlarm());
    this.ctx.waitUntil(finding);
    return finding;
  }

  #send(): void {
    if (this.#holdings.isSending) this.ctx.waitUntil(this.#mover.send());
  }

  /** Setting an alarm is a row written, so one that is early enough stays as it is. */
  #setAlarm(): void {
    const nowMs = Date.now();
    const dueAtMs = Math.min(
      this.#table.dueAtMs ?? this.#holdings.forgetAtMs,
      this.#mover.dueAtMs(nowMs),
      this.#writeBehind.dueAtMs,
    );
    // A stored expiry may lie beyond any date that the runtime accepts.
    const atMs = Math.min(Math.max(dueAtMs, nowMs + 1), nowMs + LONGEST_WAIT_MS);
    if (dueAtMs === Number.POSITIVE_INFINITY || (this.#alarmAtMs !== null && this.#alarmAtMs <= atMs)) return;
    this.#alarmAtMs = atMs;
    void this.ctx.storage.setAlarm(atMs);
  }

  get #namespace(): Namespace {
    const { COUNTERS } = this.env as { COUNTERS?: Namespace };
    return COUNTERS ?? (this.ctx.exports as { CounterShard: Namespace }).CounterShard;
  }
}
