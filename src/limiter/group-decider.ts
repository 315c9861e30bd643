import type { Ticket } from "../stores/store.ts";
import type { Check, Context, Group, Verdict } from "./check.ts";
import { Leases } from "./leases.ts";
import type { Soon } from "./maybe-promise.ts";
import { Mirrors } from "./mirrors.ts";
import { refuses } from "./outcome.ts";
import type { StoreClient } from "./store-client.ts";

const isExact = ({ limit }: Check): boolean => limit.consistency === "exact";
const isLeased = ({ limit }: Check): boolean => limit.consistency === "leased";

/** Decides one group: in this isolate as far as its rules' consistency allows, and at the store for the rest. */
export class GroupDecider {
  readonly #client: StoreClient;
  readonly #leases: Leases;
  readonly #mirrors: Mirrors;
  readonly #now: () => number;

  constructor(client: StoreClient, storeTimeoutMs: number, now: () => number) {
    this.#client = client;
    this.#leases = new Leases(client, storeTimeoutMs, now);
    this.#mirrors = new Mirrors(client, storeTimeoutMs, now);
    this.#now = now;
  }

  /** The group's refusal, if this isolate knows it without asking. Called once for each request. */
  foresee(group: Group, context: Context, ticket: Ticket | undefined): Verdict[] | undefined {
    const nowMs = this.#now();
    if (ticket || group.checks.every(isExact)) return this.#client.refusals.recall(group.checks, nowMs);
    const unknown: Check[] = [];
    for (const check of group.checks) {
      const known = isLeased(check)
        ? this.#leases.foresee(check, nowMs)
        : isExact(check)
          ? undefined
          : (this.#mirrors.refusal(check, context) ?? "covered");
      if (!known) unknown.push(check);
      else if (known !== "covered" && refuses(known)) return [known];
    }
    return this.#client.refusals.recall(unknown, nowMs);
  }

  /** Charges all of the group or none. A ticket needs a receipt, so under one the store decides everything. */
  charge(group: Group, context: Context, ticket: Ticket | undefined): Soon<Verdict[]> {
    if (ticket) for (const check of group.checks.filter(isLeased)) this.#leases.surrender(check, context);
    if (ticket || group.checks.every(isExact)) return this.#client.ask("charge", group, context, ticket);
    return this.#chargeNearby(group, context, true);
  }

  async refund(group: Group, verdicts: readonly Verdict[], context: Context, ticket?: Ticket): Promise<void> {
    for (const verdict of verdicts) {
      verdict.giveBack?.();
    }
    await this.#client.refund(group, verdicts, context, ticket);
  }

  forget(check: Check): void {
    if (isLeased(check)) this.#leases.forget(check);
    else if (!isExact(check)) this.#mirrors.forget(check);
  }

  async #chargeNearby(group: Group, context: Context, mayWait: boolean): Promise<Verdict[]> {
    const local: Verdict[] = [];
    const rest: Check[] = [];
    for (const check of group.checks) {
      const verdict = isLeased(check)
        ? this.#leases.take(check, context)
        : isExact(check)
          ? undefined
          : this.#mirrors.take(check, context);
      if (verdict) local.push(verdict);
      else rest.push(check);
    }
    let verdicts = local;
    if (rest.length > 0 && !local.some(refuses)) {
      // A block that is on its way arrives sooner than an answer of our own would.
      const arrival = mayWait && rest.every(isLeased) && this.#leases.arrival(rest[0] as Check);
      if (arrival) {
        await Promise.all([this.refund(group, local, context), arrival]);
        return this.#chargeNearby(group, context, false);
      }
      const remembered = mayWait ? undefined : this.#client.refusals.recall(rest, this.#now());
      verdicts = local.concat(remembered ?? (await this.#ask({ ...group, checks: rest }, context)));
    }
    if (verdicts.some(refuses)) await this.refund(group, local, context);
    return verdicts;
  }

  async #ask(group: Group, context: Context): Promise<Verdict[]> {
    const checks = group.checks.map((check) =>
      isLeased(check) ? this.#leases.request(check, context) : check,
    );
    const askedAtMs = this.#now();
    const asking = Promise.resolve(this.#client.ask("charge", { ...group, checks }, context)).then(
      (verdicts) => {
        for (const { check, reading, source } of verdicts) {
          if (isLeased(check))
            this.#leases.receive(check, source === "store" ? reading : undefined, askedAtMs, context);
        }
        return verdicts;
      },
    );
    // Others wait for the block that this brings, so it must arrive even if this client leaves.
    if (checks.some(({ block }) => block)) context.waitUntil(asking);
    return asking;
  }
}
