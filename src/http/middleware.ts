import type { Context as HonoContext, MiddlewareHandler } from "hono";
import { type Context, DETACHED } from "../limiter/check.ts";
import type { Outcome } from "../limiter/outcome.ts";
import { Rejection } from "../rules/request/rejection.ts";
import type { Given } from "../rules/request/visit.ts";
import type { Rule } from "../rules/rule.ts";
import { Passage } from "../runtime/admission.ts";
import { type Decision, decisionOf, tighter } from "../runtime/decision.ts";
import type { Deployment } from "../runtime/deployment.ts";
import { type Fields, limitFields } from "../runtime/limit-fields.ts";
import { addFields } from "./headers.ts";
import { rejectionResponse } from "./problems.ts";
import { refusalResponse } from "./refusal.ts";

export interface RateLimitEnv {
  Variables: {
    rateLimit: Decision;
    /** Set only where `trustedProxies` is. */
    clientAddress: string | undefined;
  };
}

const needsFollowing = ({ hold, verdicts }: Outcome): boolean =>
  hold !== undefined || verdicts.some(({ check }) => check.limit.role === "shedding");

/** `ask` is for a deployment of one rule, parts of which are functions. */
export function middlewareFor(
  deployment: Deployment,
  ask?: (c: HonoContext, rule: Rule) => Promise<Given>,
): MiddlewareHandler<RateLimitEnv> {
  return async function rateLimit(c, next) {
    const context = contextOf(c);
    const loading = deployment.link(c.env as object | undefined)?.touch(context);
    if (loading) await loading;
    const engine = deployment.engine(c.env as object | undefined);
    const { rules } = engine;
    const request = c.req.raw;
    const visit = engine.visit(request);
    const asked = ask && rules.all[0];
    // Asked only where the rule applies, since they may expect a signed-in user, which a preflight lacks.
    if (asked && rules.candidatesFor(visit).includes(asked)) visit.given = await ask(c, asked);
    const deciding = engine.check(visit, context);
    // A client that leaves now must not take with it the code that would free its slot.
    if (rules.hasSlots) context.waitUntil(Promise.resolve(deciding));
    const outcome = deciding instanceof Promise ? await deciding : deciding;
    if (outcome instanceof Rejection) return rejectionResponse(request, outcome);

    const fields = limitFields(outcome, rules.config);
    c.set("rateLimit", tighter(c.get("rateLimit"), decisionOf(outcome, fields)));
    if (!outcome.success) {
      return refusalResponse(
        request,
        outcome,
        fields,
        rules.named(outcome.tightest?.check.limit.name ?? "")?.spec.response,
      );
    }
    if (rules.addressSettings.proxies) c.set("clientAddress", visit.address?.toString());

    const passage = needsFollowing(outcome) ? new Passage(engine, outcome, visit, context) : undefined;
    try {
      if (outcome.delayMs > 0) await engine.limiter.awaitTurn(outcome);
      if (passage) c.req.raw = passage.depart(request);
      await next();
      if (passage) replaceResponse(c, passage.arrive(c.res));
    } catch (error) {
      passage?.end();
      throw error;
    }
    if (outcome.tightest) decorate(c, fields);
    return undefined;
  };
}

/** Hono throws when asked for an execution context that it lacks, as under `app.request()` in a test. */
function contextOf(c: HonoContext): Context {
  try {
    return c.executionCtx;
  } catch {
    return DETACHED;
  }
}

function decorate(c: HonoContext, fields: Fields): void {
  const crossOrigin = c.req.raw.headers.has("origin");
  try {
    addFields(c.res.headers, fields, crossOrigin);
  } catch {
    // A fetched response is immutable, and nothing tells that apart but trying.
    replaceResponse(c, new Response(c.res.body, c.res));
    addFields(c.res.headers, fields, crossOrigin);
  }
}

/** Assigning over a response makes Hono copy it once more, to merge headers that this one already has. */
function replaceResponse(c: HonoContext, response: Response): void {
  c.res = undefined;
  c.res = response;
}
