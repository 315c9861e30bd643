import { childFor, childrenOf, homeAfter, homesAfter, parentOf, type Role, roleOf } from "../placement.ts";
import { subjectOf } from "./lines.ts";
import { FIRST, LAST, type Piece, type Redirect } from "./messages.ts";
import type { Table } from "./table.ts";

/** A piece is sent in one call, and its subjects wait until it has arrived. */
const MAX_PIECE_CHARS = 500_000;

/** An empty home and its legacy shards remember the take-over for this long, since repeating it slows a request. */
const REMEMBERS_TAKE_OVER_MS = 30 * 86_400_000;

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
  #state: State | undefined;

  constructor(name: string | undefined, storage: DurableObjectStorage, table: Table) {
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
  find(subject: string): "here" | "moving" | "elsewhere" {
    if (this.isSettled) return "here";
    const { sent, arrived, fanout, needsSenders } = this.state;
    if (sent) return subject > sent[1] ? "here" : subject > sent[0] ? "moving" : "elsewhere";
    if (!arrived || needsSenders) return "elsewhere";
    // Rules with different `shards` kept one subject in several legacy shards, so a home waits for them all.
    const upTo = fanout ? arrived[childFor(subject, this.name, fanout)] : this.#arrivedFromAll;
    return subject <= (upTo ?? FIRST) ? "here" : "elsewhere";
  }

  /** Where the subjects are that it does not serve. */
  get redirect(): Redirect {
    const { fanout, sent, needsSenders } = this.state;
    if (fanout) return { to: "children", fanout, upTo: sent?.[0] ?? LAST };
    if (this.role === "home") return { to: "legacy", after: needsSenders ? FIRST : this.#arrivedFromAll };
    return { to: this.role === "child" ? "parent" : "home" };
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
  beginHandOver(moveId: number, nowMs: number): void {
    const state = this.#state;
    if (this.role === "child" && moveId <= (state?.firstMoveId ?? 0)) return;
    // A parent cannot split until its merge ends, so a child that has split meanwhile undoes that, however busy it is.
    if (state?.fanout && !state.owedMoveId && !this.isSending) {
      if (state.arrived) this.#save({ ...state, owedMoveId: moveId });
      else this.beginMerge(nowMs, moveId);
    }
    if (!this.isSettled) return;
    const hadRecords = !this.#table.isEmpty;
    // A home asks how far each legacy shard has got, so an empty one has nothing to tell it.
    const upTo = this.role === "legacy" && !hadRecords ? LAST : FIRST;
    this.#save({ moveId, hadRecords, shards: this.state.shards, sent: [upTo, upTo] });
  }

  noteShards(shards: number | undefined): void {
    if (this.#state && shards !== this.#state.shards) this.#save({ ...this.#state, shards });
  }

  /** Takes in how far each legacy shard says that it has got. */
  noteSenders(sentUpTo: ReadonlyMap<string, string>): void {
    const arrived = { ...this.state.arrived };
    for (const [sender, upTo] of sentUpTo) if (upTo >= (arrived[sender] ?? FIRST)) arrived[sender] = upTo;
    this.#saveArrivals({ moveId: 0, arrived });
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

  receive({ from, moveId, upTo, lines, shards }: Piece, nowMs: number): void {
    this.#table.transact(() => {
      if (this.role === "child" && from === parentOf(this.name) && moveId > (this.state.firstMoveId ?? 0)) {
        // Anything here is left from a merge that the parent has finished.
        this.#table.drop();
        this.#save({ moveId, firstMoveId: moveId, arrived: { [from]: FIRST } });
      }
      const isFromLegacy = roleOf(from) === "legacy";
      if (isFromLegacy && !this.#state) this.#save({ moveId: 0, arrived: {}, needsSenders: true });
      const state = this.#state;
      const isExpected = state?.arrived && (isFromLegacy ? !state.fanout : moveId === state.moveId);
      if (!isExpected || upTo <= (state.arrived?.[from] ?? FIRST)) return;
      if (lines.length > 0) this.#table.import(lines, nowMs);
      this.#saveArrivals({ ...state, shards, arrived: { ...state.arrived, [from]: upTo } });
    });
  }

  /** For when the object's storage is deleted. */
  forget(): void {
    this.#state = undefined;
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
    return Object.values(this.state.arrived ?? {}).sort()[0] ?? FIRST;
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
    const whole = state && {
      firstMoveId: this.state.firstMoveId,
      ...state,
      name: this.name,
      savedAtMs: Date.now(),
    };
    if (whole) this.#storage.kv.put("node", whole);
    else this.#storage.kv.delete("node");
    this.#state = whole;
  }
}
