import { capacity } from "../algorithms/algorithm.ts";
import { banCounters, operatorBans, strike, strikesIn, withGates } from "../features/bans.ts";
import { Shedding } from "../features/shedding.ts";
import type { Ticket } from "../stores/store.ts";
import { type Check, type Context, type Group, reportedName, type Verdict } from "./check.ts";
import type { EventLog } from "./event-log.ts";
import { GroupDecider } from "./group-decider.ts";
import { groupChecks } from "./groups.ts";
import { type Hold, holdFor, settlesLater } from "./hold.ts";
import { andThen, type Soon } from "./maybe-promise.ts";
import type { Observer } from "./observer.ts";
import { type Outcome, outcomeOf, refuses, wouldRefuse } from "./outcome.ts";
import { StoreClient, type StoreClientOptions } from "./store-client.ts";
import { sleep } from "./timers.ts";
import { WaitingRoom, within } from "./waiting.ts";

const canNeverPass = ({ meter, cost }: Check): boolean =>
  !meter.shadow && cost + (meter.keep ?? 0) > capacity(meter);

const isShedding = ({ limit }: Check): boolean => limit.role === "shedding";

interface Call {
  readonly checks: readonly Check[];
  readonly context: Context;
  readonly ticket: Ticket | undefined;
  readonly patienceMs: number | undefined;
  firstRefusedAtMs?: number;
}

interface Charged {
  readonly group: Group;
  readonly verdicts: readonly Verdict[];
  readonly ticket: Ticket | undefined;
}

export interface LimiterOptions extends StoreClientOptions {
  readonly sleep?: (durationMs: number) => Promise<void>;
}

/** The one decision path behind every interface. An isolate keeps one, shared by its requests. */
export class Limiter {
  readonly shedding: Shedding;
  readonly #client: StoreClient;
  readonly #decider: GroupDecider;
  readonly #log: EventLog;
  readonly #now: () => number;
  readonly #observer: Observer | undefined;
  readonly #sleep: (durationMs: number) => Promise<void>;
  readonly #waiting: WaitingRoom;

  constructor(options: LimiterOptions) {
    this.#sleep = options.sleep ?? sleep;
    this.#waiting = new WaitingRoom(options.now);
    this.#client = new StoreClient(options);
    this.#decider = new GroupDecider(this.#client, options.storeTimeoutMs, options.now);
    this.shedding = new Shedding(this.#client, options.now);
    this.#log = options.log;
    this.#now = options.now;
    this.#observer = options.observer;
  }

  /**
   * Charges every check, or none. Under a ticket, or a rule that settles later, an admission has a hold.
   * `patienceMs` is how long the caller will wait in all, in place of the rules' own `wait`.
   */
  charge(checks: readonly Check[], context: Context, ticket?: Ticket, patienceMs?: number): Soon<Outcome> {
    return this.#try({ checks, context, ticket, patienceMs }, 0);
  }

  /** The store only hands out the time: the wait happens here, so that no object stays awake for it. */
  awaitTurn({ delayMs }: Outcome): Promise<void> {
    return this.#sleep(delayMs);
  }

  /** Says whether the store would pass the checks, and spends nothing. */
  async peek(checks: readonly Check[], context: Context): Promise<Outcome> {
    const banned = operatorBans(checks, this.#now);
    if (banned) return outcomeOf(banned);
    const verdicts = await Promise.all(
      groupChecks(withGates(checks)).map((group) => this.#client.ask("peek", group, context)),
    );
    return outcomeOf(verdicts.flat());
  }

  /** Gives counters their whole limit back. Throws if the store does not confirm it. */
  async reset(checks: readonly Check[], context: Context): Promise<void> {
    const counters = [...checks, ...banCounters(checks)];
    for (const check of counters) this.#decider.forget(check);
    await Promise.all(groupChecks(counters).map((group) => this.#client.change("reset", group, context)));
  }

  /** Lifts the bans that rules have imposed, and leaves the counts. */
  unban(checks: readonly Check[], context: Context): Promise<void> {
    return this.reset(banCounters(checks), context);
  }

  /**
   * Settles a hold at its checks' costs, or renews it. False if it was no longer open. Throws if the
   * store does not confirm it, and is then safe to repeat.
   */
  async amend(kind: "settle" | "renew", { checks, ticket }: Hold, context: Context): Promise<boolean> {
    const wereOpen = await Promise.all(
      groupChecks(checks).map((group) => this.#client.change(kind, group, context, ticket)),
    );
    return wereOpen.includes(true);
  }

  /** Settles a hold in the background. If the store cannot be reached, its slots expire. */
  release({ checks, ticket }: Hold, context: Context): void {
    for (const group of groupChecks(checks)) this.#client.release(group, context, ticket);
  }

  #try(call: Call, waitedMs: number): Soon<Outcome> {
    const { checks, patienceMs } = call;
    const bounded = patienceMs === undefined ? checks : within(checks, Math.max(0, patienceMs - waitedMs));
    return andThen(this.#attempt(bounded, call), (outcome) => this.#conclude(outcome, call, waitedMs));
  }

  #conclude(outcome: Outcome, call: Call, waitedMs: number): Soon<Outcome> {
    if (outcome.success) return this.#observed(waitedMs > 0 ? { ...outcome, waitedMs } : outcome);
    const sleepMs = this.#waiting.enter(outcome, waitedMs, call.patienceMs);
    if (sleepMs) {
      // Round trips count towards the wait, as well as sleeps.
      call.firstRefusedAtMs ??= this.#now();
      const sleptMs = Math.max(waitedMs, this.#now() - call.firstRefusedAtMs) + sleepMs;
      return this.#sleep(sleepMs).then(() => this.#try(call, sleptMs));
    }
    const strikes = strikesIn(outcome.verdicts);
    if (strikes.length === 0) return this.#observed(waitedMs > 0 ? { ...outcome, waitedMs } : outcome);
    return Promise.all(strikes.map(({ check }) => strike(check, this.#client, call.context))).then((bans) =>
      this.#observed(outcomeOf([...outcome.verdicts, ...bans.flat()])),
    );
  }

  #observed(outcome: Outcome): Outcome {
    this.#observer?.decided(outcome);
    return outcome;
  }

  #attempt(given: readonly Check[], call: Call): Soon<Outcome> {
    const { context, ticket } = call;
    const banned = operatorBans(given, this.#now);
    if (banned) return outcomeOf(banned);
    const checks = given.some(isShedding) ? given.filter((check) => !isShedding(check)) : given;
    // A cost that can never pass settles the matter, and another rule's wait would be a false promise.
    const groups = groupChecks(withGates(checks.some(canNeverPass) ? checks.filter(canNeverPass) : checks));
    for (const group of groups) this.#client.weigh(group);
    // Only the store knows whether an idempotent call has already been paid for.
    const foreseen = ticket?.idempotent ? undefined : this.#foresee(groups, context, ticket);
    if (foreseen) return outcomeOf(foreseen);

    // Shedding comes before any charge, so that an overload costs the store nothing.
    const shed =
      given === checks ? [] : given.filter(isShedding).map((check) => this.shedding.decide(check, context));
    if (shed.some(refuses)) return outcomeOf(shed);

    const hold = holdFor(checks, ticket);
    return andThen(this.#chargeInTurn(groups, [], call, hold), (verdicts) => {
      if (verdicts.some(refuses)) return outcomeOf(verdicts);
      const all = shed.length > 0 ? shed.concat(verdicts) : verdicts;
      for (const verdict of all) {
        if (wouldRefuse(verdict))
          this.#log.record({ event: "shadow-refused", rule: reportedName(verdict.check.limit) }, context);
      }
      return outcomeOf(all, hold);
    });
  }

  /** The verdicts of every group, or else of the first that refuses, with those already `charged` refunded. */
  #chargeInTurn(
    groups: readonly Group[],
    charged: Charged[],
    call: Call,
    hold: Hold | undefined,
  ): Soon<Verdict[]> {
    const group = groups[charged.length];
    if (!group) return charged.reduce<Verdict[]>((all, { verdicts }) => all.concat(verdicts), []);
    const ticket = call.ticket ?? (hold && group.checks.some(settlesLater) ? hold.ticket : undefined);
    const charging = this.#decider.charge(group, call.context, ticket);
    if (groups.length === 1) return charging;
    return andThen(charging, (verdicts) => {
      if (verdicts.some(refuses)) return andThen(this.#refund(charged, call.context), () => verdicts);
      charged.push({ group, verdicts, ticket });
      return this.#chargeInTurn(groups, charged, call, hold);
    });
  }

  #refund(charged: readonly Charged[], context: Context): Soon<unknown> {
    if (charged.length === 0) return undefined;
    return Promise.all(
      charged.map(({ group, verdicts, ticket }) => this.#decider.refund(group, verdicts, context, ticket)),
    );
  }

  #foresee(groups: readonly Group[], context: Context, ticket: Ticket | undefined): Verdict[] | undefined {
    let refusals: Verdict[] | undefined;
    for (const group of groups) {
      const verdicts = this.#decider.foresee(group, context, ticket);
      if (verdicts) refusals = refusals?.concat(verdicts) ?? verdicts;
    }
    return refusals;
  }
}
