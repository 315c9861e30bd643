import { readBodyFields } from "../features/body.ts";
import { Identifier } from "../features/identity/identifier.ts";
import type { Check, Context } from "../limiter/check.ts";
import type { EventLog } from "../limiter/event-log.ts";
import { Limiter } from "../limiter/limiter.ts";
import { andThen, type Soon } from "../limiter/maybe-promise.ts";
import type { Observer } from "../limiter/observer.ts";
import type { Outcome } from "../limiter/outcome.ts";
import { Rejection } from "../rules/request/rejection.ts";
import { type RequestLike, Visit } from "../rules/request/visit.ts";
import type { Rule } from "../rules/rule.ts";
import { RuleSet } from "../rules/rule-set.ts";
import type { Config } from "../rules/schema/config.ts";
import { type Clock, systemClock } from "../stores/clock.ts";
import type { MemoryStore } from "../stores/memory.ts";
import type { Store, StoreName } from "../stores/store.ts";

export interface EngineOptions {
  readonly config: Config;
  /** Throws if the store is not set up. Those that the rules use are tried at once. */
  readonly openStore: (name: StoreName) => Store;
  readonly log: EventLog;
  /** Holds the secrets and bindings that the rules name. */
  readonly env?: object;
  readonly observer?: Observer;
  /** The engine that this one replaces. What it has learnt is kept, where its settings still hold. */
  readonly previous?: Engine;
  readonly clock?: Clock;
}

/** Leases and mirrors only save round trips, and a store in this process has none. */
export const inMemory = (
  config: Config,
  store: MemoryStore,
): Pick<EngineOptions, "config" | "openStore" | "clock"> => ({
  config: { ...config, rules: config.rules.map((rule) => ({ ...rule, consistency: "exact" })) },
  openStore: () => store,
  clock: store.clock,
});

function asRejection(error: unknown): Rejection {
  if (error instanceof Rejection) return error;
  throw error;
}

const limiterSettings = ({ config }: RuleSet): unknown => [config.storeTimeout, config.localShare];

const identifierSettings = (rules: RuleSet): unknown => [
  limiterSettings(rules),
  rules.config.identify,
  rules.config.jwt,
  rules.config.shards,
];

/** Rules joined to a limiter: what the middleware and the service binding both stand on. */
export class Engine {
  readonly rules: RuleSet;
  readonly limiter: Limiter;
  readonly #identifier: Identifier;
  readonly #log: EventLog;
  readonly #observer: Observer | undefined;

  constructor({ config, openStore, log, observer, previous, env = {}, clock = systemClock }: EngineOptions) {
    const now = (): number => clock.now();
    this.rules = new RuleSet(config);
    for (const name of new Set(config.rules.map(({ store }) => store))) openStore(name);
    const inherited = (settingsOf: (rules: RuleSet) => unknown): Engine | undefined =>
      previous && JSON.stringify(settingsOf(previous.rules)) === JSON.stringify(settingsOf(this.rules))
        ? previous
        : undefined;
    this.limiter =
      inherited(limiterSettings)?.limiter ??
      new Limiter({
        openStore,
        storeTimeoutMs: config.storeTimeout,
        localShare: config.localShare,
        log,
        observer,
        now,
        sleep: clock.sleep?.bind(clock),
      });
    const identified = inherited(identifierSettings);
    this.#identifier = identified
      ? identified.#identifier
      : new Identifier({
          config,
          env,
          log,
          now,
          spendLookup: (visit, context) => this.#spendLookup(visit, context),
        });
    this.#log = log;
    this.#observer = observer;
  }

  visit(request: RequestLike): Visit {
    return new Visit(request, this.rules.addressSettings);
  }

  /** Charges a request under every rule that it matches. */
  check(visit: Visit, context: Context): Soon<Outcome | Rejection> {
    return andThen(this.checksFor(visit, context), (checks): Soon<Outcome | Rejection> => {
      if (Array.isArray(checks)) return this.limiter.charge(checks, context);
      if (checks instanceof Rejection) this.#observer?.rejected(checks.reason);
      return checks;
    });
  }

  /** A promise only where a rule needs a look-up or the body. An outcome is the refusal of that look-up. */
  checksFor(visit: Visit, context: Context): Soon<Check[] | Outcome | Rejection> {
    try {
      const checks = this.#findChecks(visit, context);
      return checks instanceof Promise ? checks.catch(asRejection) : checks;
    } catch (error) {
      return asRejection(error);
    }
  }

  #findChecks(visit: Visit, context: Context): Check[] | Promise<Check[] | Outcome> {
    if (this.#isAllowed(visit, false) && !this.rules.deny.needsIdentity) return [];
    const rules = this.rules.candidatesFor(visit);
    const listsNeedIdentity = this.rules.allow.needsIdentity || this.rules.deny.needsIdentity;
    const needsIdentity =
      listsNeedIdentity || rules.some((rule) => rule.needsIdentity || rule.matchNeedsIdentity);
    if (needsIdentity || rules.some((rule) => rule.needsBody))
      return this.#checksAfterWaiting(rules, visit, context, needsIdentity);
    return this.#checksUnder(rules, visit, context);
  }

  async #checksAfterWaiting(
    candidates: readonly Rule[],
    visit: Visit,
    context: Context,
    needsIdentity: boolean,
  ): Promise<Check[] | Outcome> {
    const refusal = needsIdentity ? await this.#identifier.identify(visit, context) : undefined;
    if (refusal) return refusal;
    if (this.#isAllowed(visit, true) || this.#isAllowed(visit, false)) return [];
    const rules = candidates.filter((rule) => !rule.matchNeedsIdentity || rule.matches(visit));
    const readers = rules.filter((rule) => rule.needsBody);
    if (readers.length > 0) {
      const onlyShadows = readers.every(({ spec }) => spec.shadow);
      visit.body = await readBodyFields(visit.request as Request).catch((error) =>
        onlyShadows ? [] : Promise.reject(error),
      );
    }
    return this.#checksUnder(rules, visit, context);
  }

  /** Throws for a request on the deny list, which wins over the allow list. */
  #isAllowed(visit: Visit, identified: boolean): boolean {
    if (this.rules.deny.has(visit, identified))
      throw new Rejection(403, "denied", "This client is not allowed here.");
    return this.rules.allow.has(visit, identified);
  }

  #checksUnder(rules: readonly Rule[], visit: Visit, context: Context): Check[] {
    const checks: Check[] = [];
    for (const rule of rules) rule.addChecks(visit, checks);
    if (visit.lackedAddress) {
      const detail = "Requests with no valid CF-Connecting-IP header share one counter for each rule.";
      this.#log.record({ event: "no-client-address", detail }, context);
    }
    return checks;
  }

  async #spendLookup(visit: Visit, context: Context): Promise<Outcome> {
    return this.limiter.charge(this.#checksUnder([this.rules.lookups], visit, context), context);
  }
}
