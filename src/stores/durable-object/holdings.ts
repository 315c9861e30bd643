import { childFor, childrenOf, homeAfter, homesAfter, parentOf, type Role, roleOf } from "../placement.ts";
import { expiryOf, jsonOf, keyOf, subjectOf } from "./lines.ts";
import { FIRST, type HandOver, LAST, type Piece, type Redirect } from "./messages.ts";
import type { Table } from "./table.ts";
import type { WriteBehind } from "./write-behind.ts";

/** A piece is sent in one call, and its subjects wait until it has arrived. */
const MAX_PIECE_CHARS = 500_000;

/** An empty home and its legacy shards remember the take-over for this long, since repeating it slows a request. */
const REMEMBERS_TAKE_OVER_MS = 30 * 86_400_000;

/** How much a record has counted. A bucket or a ticket has no such number, and is judged by its expiry. */
function countIn(line: string): number {
  const { used = 0, previous = 0, current = 0 } = JSON.parse(jsonOf(line)) ?? {};
  return used + previous + current;
}

/** Stored under the key `node`. Each change to it is durable before any message that depends on it leaves. */
interface State {
  readonly name: string;
  readonly savedAtMs: number;
  /** The latest move that this object has sent or taken. Ids grow, so a message of an earlier move is known as such. */
  readonly moveId: number;
  /** For a child, the move that made it. */
  readonly firstMoveId?: number;
  /** How many children it has. */
  readonly fanout?: number;
  /** The `shards` that its callers last asked for. A child has it from its parent until it is called itself. */
  readonly shards?: number;
  /** While keys come in: for each sender, the last subject that has arrived. */
  readonly arrived?: Readonly<Record<string, string>>;
  /** A home that has not yet found out which legacy shards there are. */
  readonly needsSenders?: boolean;
  /** The legacy shards that a home has yet to look in for records that the rules no longer point to. */
  readonly unsearched?: readonly [from: number, to: number];
  /** Once keys go out: subjects up to the first have been handed over, and up to the second are no longer served. */
  readonly sent?: readonly [confirmedUpTo: string, frozenUpTo: string];
  readonly hadRecords?: boolean;
  /** Its parent's merge, which it joins as soon as it has its own children's keys back. */
  readonly owedMoveId?: number;
}

/**
 * Which subjects one object answers for. A subject is served by at most one object at any time, because its holder
 * stops serving it, durably, before its records leave, and its receiver starts only once they are stored.
 *
 * The same steps serve every move: from a parent to its children, from children back to their parent, and from
 * legacy shards to homes. This class does no I/O but storage. `Mover` carries the messages.
 */
export class Holdings {
  name = "";
  role: Role = "dedicated";
  readonly #storage: DurableObjectStorage;
  readonly #table: Table;
  readonly #writeBehind: WriteBehind;
  #state: State | undefined;

  constructor(
    name: string | undefined,
    storage: DurableObjectStorage,
    table: Table,
    writeBehind: WriteBehind,
  ) {
    this.#writeBehind = writeBehind;
    this.#storage = storage;
    this.#table = table;
    this.#state = storage.kv.get<State>("node");
    this.learnName(this.#state?.name ?? name ?? "");
  }

  /** An object that an old alarm has woken may not be told its name by the runtime. */
  learnName(name: string): void {
    this.name = name;
    this.role = roleOf(name);
  }

  get state(): Partial<State> {
    return this.#state ?? {};
  }

  /** When it may forget its state, if it has no records by then. Never while another object relies on it. */
  get forgetAtMs(): number {
    const state = this.#state;
    const isReliedOn = !state || state.fanout || this.role === "child" || this.isSending;
    return isReliedOn ? Number.POSITIVE_INFINITY : state.savedAtMs + REMEMBERS_TAKE_OVER_MS;
  }

  canForget(nowMs: number): boolean {
    return !this.#state || nowMs >= this.forgetAtMs;
  }

  /** It serves all of its keys, with no move under way. */
  get isSettled(): boolean {
    if (!this.#state) return this.role === "legacy" || this.role === "dedicated";
    return !this.#state.arrived && !this.#state.sent;
  }

  get needsSenders(): boolean {
    return this.role === "home" && (!this.#state || this.#state.needsSenders === true);
  }

  get isSending(): boolean {
    return (this.#state?.sent?.[0] ?? LAST) !== LAST;
  }

  /** A subject that is `moving` is in a piece that has left and is not yet known to have arrived. */
  find(subject: string, via = ""): "here" | "moving" | "elsewhere" {
    if (this.isSettled) return "here";
    const { sent, arrived, fanout } = this.state;
    if (sent) return subject > sent[1] ? "here" : subject > sent[0] ? "moving" : "elsewhere";
    if (!arrived) return "elsewhere";
    // Rules with different `shards` kept one subject in several legacy shards, so only the caller knows which matters.
    const upTo = fanout
      ? arrived[childFor(subject, this.name, fanout)]
      : (arrived[via] ?? this.#arrivedFromAll);
    return subject <= (upTo ?? FIRST) ? "here" : "elsewhere";
  }

  /** Where the subjects are that it does not serve. */
  get redirect(): Redirect {
    const { fanout, sent } = this.state;
    if (fanout) return { to: "children", fanout, upTo: sent?.[0] ?? LAST };
    if (this.role === "home") return { to: "legacy", after: this.#arrivedFromAll };
    return this.role === "child" ? { to: "parent" } : { to: "home", upTo: sent?.[1] ?? FIRST };
  }

  beginSplit(fanout: number, shards: number | undefined, nowMs: number): void {
    this.#save({ moveId: this.#nextMoveId(nowMs), fanout, shards, sent: [FIRST, FIRST] });
  }

  beginMerge(nowMs: number, owedMoveId?: number): void {
    const { fanout = 0 } = this.state;
    const arrived = Object.fromEntries(childrenOf(this.name, fanout).map((child) => [child, FIRST]));
    this.#save({ moveId: this.#nextMoveId(nowMs), fanout, arrived, owedMoveId });
  }

  /** Starts to send everything to the parent, or from a legacy shard to the homes. A repeat changes nothing. */
  beginHandOver({ moveId, shards = this.state.shards, areAllEmpty }: HandOver, nowMs: number): void {
    const state = this.#state;
    if (this.role === "child" && moveId <= (state?.firstMoveId ?? 0)) return;
    // A parent cannot split until its merge ends, so a child that has split meanwhile undoes that, however busy it is.
    if (state?.fanout && !state.owedMoveId && !this.isSending) {
      if (state.arrived) this.#save({ ...state, owedMoveId: moveId });
      else this.beginMerge(nowMs, moveId);
    }
    if (!this.isSettled) return;
    const hadRecords = !this.#table.isEmpty;
    // A new deployment need not wake every home. In an upgrade, even an empty shard serves until all can be reached.
    const upTo = areAllEmpty && !hadRecords ? LAST : FIRST;
    this.#save({ moveId, hadRecords, shards, sent: [upTo, upTo] });
  }

  noteShards(shards: number | undefined): void {
    if (this.#state && shards !== this.#state.shards) this.#save({ ...this.#state, shards });
  }

  /** Takes in how far each legacy shard says that it has got. */
  noteSenders(sentUpTo: ReadonlyMap<string, string>, unsearched: State["unsearched"]): void {
    const arrived = { ...this.state.arrived };
    for (const [sender, upTo] of sentUpTo) if (upTo >= (arrived[sender] ?? FIRST)) arrived[sender] = upTo;
    this.#saveArrivals({ moveId: 0, arrived });
    this.noteUnsearched(unsearched);
  }

  noteUnsearched(unsearched: State["unsearched"]): void {
    if (this.#state) this.#save({ ...this.#state, unsearched });
  }

  /**
   * Stops serving the next range of subjects, and returns its pieces by receiver. After a crash it is the same
   * range again. With `empty`, nothing is frozen: such pieces wake the receivers and show that they can be reached.
   */
  nextPieces(nowMs: number, empty = false): Map<string, Piece> {
    const state = this.#state as State;
    const [confirmedUpTo, frozenUpTo] = state.sent as NonNullable<State["sent"]>;
    const isRepeat = frozenUpTo > confirmedUpTo;
    const { lines, upToSubject: upTo } = empty
      ? { lines: [], upToSubject: FIRST }
      : this.#table.scan(
          confirmedUpTo,
          isRepeat ? frozenUpTo : LAST,
          isRepeat ? Number.POSITIVE_INFINITY : MAX_PIECE_CHARS,
          nowMs,
        );
    if (upTo > frozenUpTo) this.#save({ ...state, sent: [confirmedUpTo, upTo] });
    const linesByReceiver = Map.groupBy(lines, (line) => this.#receiverOf(subjectOf(line)));
    return new Map(
      this.#receivers.map((receiver) => [
        receiver,
        {
          type: "piece",
          from: this.name,
          moveId: state.moveId,
          shards: state.shards,
          debts: this.#writeBehind.debts,
          upTo,
          lines: linesByReceiver.get(receiver) ?? [],
        },
      ]),
    );
  }

  /** Every receiver has stored the pieces of this move. */
  confirm({ moveId, upTo }: Piece): void {
    const state = this.#state;
    if (state?.moveId !== moveId || !state.sent) return;
    this.#table.transact(() => {
      if (upTo === LAST) this.#table.drop();
      const isGone = upTo === LAST && this.role === "child" && !state.fanout;
      this.#save(isGone ? undefined : { ...state, sent: [upTo, upTo] });
    });
  }

  receive({ from, moveId, upTo, lines, shards, debts }: Piece, nowMs: number): void {
    if (debts) this.#writeBehind.addDebts(debts, nowMs);
    this.#table.transact(() => {
      if (this.role === "child" && from === parentOf(this.name) && moveId > (this.state.firstMoveId ?? 0)) {
        // Anything here is left from a merge that the parent has finished.
        this.#table.drop();
        this.#save({ moveId, firstMoveId: moveId, arrived: { [from]: FIRST } });
      }
      const state = this.#state;
      if (!state?.arrived || moveId !== state.moveId || upTo <= (state.arrived[from] ?? FIRST)) return;
      if (lines.length > 0) this.#table.import(lines, nowMs);
      this.#saveArrivals({ ...state, shards, arrived: { ...state.arrived, [from]: upTo } });
    });
  }

  /** Takes a piece at any time, even after the take-over. Returns the lines that are for its children, by child. */
  receiveLegacy(piece: Piece, nowMs: number): Map<string, string[]> {
    const { from, upTo, lines } = piece;
    let rest = new Map<string, string[]>();
    this.#table.transact(() => {
      if (!this.#state) this.#save({ moveId: 0, arrived: {}, needsSenders: true });
      // A repeat would bring back what has been refunded or reset since.
      if (upTo <= (this.#storage.kv.get<string>(from) ?? FIRST)) return;
      const state = this.#state as State;
      if (state.arrived && !state.fanout) {
        this.#keepLarger(lines, nowMs);
        this.#saveArrivals({ ...state, arrived: { ...state.arrived, [from]: upTo } });
      } else rest = this.receiveLate(lines, nowMs);
      if (rest.size === 0) this.noteReceived(piece);
    });
    return rest;
  }

  /** Kept under the legacy shard's name, since it must outlast every later move. */
  noteReceived({ from, upTo }: Piece): void {
    if (upTo > (this.#storage.kv.get<string>(from) ?? FIRST)) this.#storage.kv.put(from, upTo);
  }

  /** Stores the lines of subjects that it serves, and returns the rest by child. It throws if any are on the move. */
  receiveLate(lines: readonly string[], nowMs: number): Map<string, string[]> {
    const byHolder = Map.groupBy(lines, (line) => {
      const place = this.find(subjectOf(line));
      if (place === "here") return this.name;
      if (place === "moving" || !this.state.fanout) throw new Error("These keys are being moved.");
      return this.#receiverOf(subjectOf(line));
    });
    this.#keepLarger(byHolder.get(this.name) ?? [], nowMs);
    byHolder.delete(this.name);
    return byHolder;
  }

  /** For when the object's storage is deleted. */
  forget(): void {
    this.#state = undefined;
  }

  /** A key may have been counted afresh before its old record was found. Unlike a sum, the larger survives a repeat. */
  #keepLarger(lines: readonly string[], nowMs: number): void {
    this.#writeBehind.stop(nowMs);
    const { fresh = [], larger = [] } = Object.groupBy(lines, (line) => {
      const here = this.#table.get(keyOf(line));
      if (!here) return "fresh";
      const lead = countIn(line) - countIn(here) || expiryOf(line) - expiryOf(here);
      return expiryOf(line) > nowMs && (lead > 0 || expiryOf(here) <= nowMs) ? "larger" : "smaller";
    });
    this.#table.import(fresh, nowMs);
    this.#table.write(larger, larger.length, nowMs);
  }

  #receiverOf(subject: string): string {
    const { fanout } = this.state;
    if (fanout) return childFor(subject, this.name, fanout);
    return this.role === "legacy" ? homeAfter(this.name, subject) : parentOf(this.name);
  }

  get #receivers(): string[] {
    const { fanout } = this.state;
    if (fanout) return childrenOf(this.name, fanout);
    return this.role === "legacy" ? homesAfter(this.name) : [parentOf(this.name)];
  }

  get #arrivedFromAll(): string {
    return this.needsSenders ? FIRST : (Object.values(this.state.arrived ?? {}).sort()[0] ?? FIRST);
  }

  #nextMoveId(nowMs: number): number {
    return Math.max(nowMs, (this.state.moveId ?? 0) + 1);
  }

  #saveArrivals(state: Omit<State, "name" | "savedAtMs">): void {
    const isComplete =
      !state.needsSenders && Object.values(state.arrived ?? {}).every((upTo) => upTo === LAST);
    const { moveId, shards, owedMoveId } = state;
    if (!isComplete) this.#save(state);
    else this.#save(owedMoveId ? { moveId: owedMoveId, shards, sent: [FIRST, FIRST] } : { moveId, shards });
  }

  #save(state: Omit<State, "name" | "savedAtMs"> | undefined): void {
    // Every move begins here, and reads or replaces what the table holds.
    this.#writeBehind.stop(Date.now());
    const whole = state && {
      firstMoveId: this.state.firstMoveId,
      unsearched: this.state.unsearched,
      ...state,
      name: this.name,
      savedAtMs: Date.now(),
    };
    if (whole) this.#storage.kv.put("node", whole);
    else this.#storage.kv.delete("node");
    this.#state = whole;
  }
}
