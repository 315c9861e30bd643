import type { Context } from "../limiter/check.ts";
import { newTicket } from "../limiter/hold.ts";
import type { Outcome } from "../limiter/outcome.ts";
import { Rejection } from "../rules/request/rejection.ts";
import type { Rule } from "../rules/rule.ts";
import { type Decision, decisionOf, NO_DECISION } from "../runtime/decision.ts";
import type { Deployment } from "../runtime/deployment.ts";
import { limitFields } from "../runtime/limit-fields.ts";
import type { Engine } from "../runtime/runtime.ts";
import type {
  Costs,
  HeldDecision,
  LimitRequests,
  Props,
  RateLimiterService,
  Reservation,
  WaitOptions,
} from "./api.ts";
import { readCall, readHold, readReset, readTimeoutMs, requireSlot } from "./arguments.ts";
import { writeHoldId } from "./hold-id.ts";
import { type Method, propsFor } from "./props.ts";

const DEFAULT_WAIT_MS = 30_000;

/** `WorkerEntrypoint` is one. RPC reaches only methods on a prototype, so the service is laid over it. */
export type Host = new (ctx: Context & { readonly props?: object }, env: object) => object;

export type ServiceClass = new (...args: ConstructorParameters<Host>) => RateLimiterService;

/** The class has no `fetch`, so HTTP cannot reach it. */
export function serviceOn(Base: Host, deployment: Deployment): ServiceClass {
  return class RateLimiter extends Base implements RateLimiterService {
    declare readonly ctx: ConstructorParameters<Host>[0];
    declare readonly env: object;

    limit(requests: LimitRequests): Promise<HeldDecision> {
      return this.#charge("limit", requests);
    }

    async wait(requests: LimitRequests, options?: WaitOptions): Promise<HeldDecision> {
      return this.#charge("wait", requests, readTimeoutMs(options) ?? DEFAULT_WAIT_MS);
    }

    async reserve(requests: LimitRequests, options?: WaitOptions): Promise<Reservation> {
      return (await this.#charge("reserve", requests, readTimeoutMs(options))) as Reservation;
    }

    async acquire(requests: LimitRequests, options?: WaitOptions): Promise<Reservation> {
      return (await this.#charge("acquire", requests, readTimeoutMs(options))) as Reservation;
    }

    settle(id: string, costs: Costs = {}): Promise<boolean> {
      return this.#amend("settle", id, costs);
    }

    release(id: string): Promise<boolean> {
      return this.#amend("release", id, {});
    }

    renew(id: string): Promise<boolean> {
      return this.#amend("renew", id, {});
    }

    async peek(requests: LimitRequests): Promise<Decision> {
      const [engine, props] = await this.#begin("peek");
      return answer(
        engine,
        await engine.limiter.peek(readCall(engine.rules, requests, props).checks, this.ctx),
      );
    }

    async reset(requests: LimitRequests): Promise<void> {
      const [engine, props] = await this.#begin("reset");
      await engine.limiter.reset(readReset(engine.rules, requests, props), this.ctx);
    }

    async check(request: Request): Promise<HeldDecision> {
      const [engine] = await this.#begin("check");
      if (!(request instanceof Request)) throw new TypeError("check() takes a Request.");
      const outcome = await engine.check(engine.visit(request), this.ctx);
      if (!(outcome instanceof Rejection)) return answer(engine, outcome);
      return { ...NO_DECISION, success: false, retryAfterMs: null, reason: outcome.reason };
    }

    async #charge(method: Method, requests: LimitRequests, patienceMs?: number): Promise<HeldDecision> {
      const [engine, props] = await this.#begin(method);
      const { checks, named, ticket: idempotent } = readCall(engine.rules, requests, props);
      if (method === "acquire") requireSlot(named);
      const ticket = idempotent ?? (method === "reserve" || method === "acquire" ? newTicket() : undefined);
      return answer(engine, await engine.limiter.charge(checks, this.ctx, ticket, patienceMs), named);
    }

    async #amend(method: Method, id: string, costs: Costs): Promise<boolean> {
      const [{ limiter, rules }, props] = await this.#begin(method);
      const hold = readHold(rules, id, costs, props);
      return !hold || limiter.amend(method === "renew" ? method : "settle", hold, this.ctx);
    }

    async #begin(method: Method): Promise<[Engine, Props]> {
      const props = propsFor(method, this.ctx.props);
      const loading = deployment.link(this.env)?.touch(this.ctx);
      if (loading) await loading;
      return [deployment.engine(this.env), props];
    }
  };
}

async function answer(
  { limiter, rules }: Engine,
  outcome: Outcome,
  named?: readonly Rule[],
): Promise<HeldDecision> {
  if (outcome.delayMs > 0) await limiter.awaitTurn(outcome);
  const decision = decisionOf(outcome, limitFields(outcome, rules.config));
  return outcome.hold ? { ...decision, id: writeHoldId(outcome.hold, named) } : decision;
}
