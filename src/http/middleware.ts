import type { Context as HonoContext, MiddlewareHandler } from "hono";
import { type Context, DETACHED } from "../limiter/background.ts";
import { Admission, needsFollowing } from "../runtime/admission.ts";
import { type Decision, decisionOf, tighter } from "../runtime/decision.ts";
import type { Deployment } from "../runtime/deployment.ts";
import type { Fields } from "../runtime/limit-fields.ts";
import { addFields } from "./headers.ts";
import { HonoVisit } from "./hono-visit.ts";
import { withAppCors } from "./problems.ts";
import { refusalResponse } from "./refusal.ts";

export interface RateLimitEnv {
  Variables: {
    rateLimit: Decision;
    /** Set only where `trustedProxies` is. */
    clientAddress: string | undefined;
  };
}

export function middlewareFor(deployment: Deployment): MiddlewareHandler<RateLimitEnv> {
  // A request can meet one middleware twice, as on `/api` and `/api/*`.
  const hasMet = Symbol("edgelimit") as never;
  return async function rateLimit(c, next) {
    if (c.get(hasMet)) return next();
    c.set(hasMet, true as never);
    const context = contextOf(c);
    let visit!: HonoVisit;
    const deciding = deployment.decide(c.env as object | undefined, context, (runtime) => {
      visit = new HonoVisit(c, runtime.rules.addressSettings);
      return runtime.propose(visit, context);
    });
    // Awaiting what is no promise would cost a refusal from memory a good part of its time.
    const { runtime, result } = deciding instanceof Promise ? await deciding : deciding;
    const { rules } = runtime;

    const decision = decisionOf(result, rules.config);
    c.set("rateLimit", tighter(c.get("rateLimit"), decision));
    if (!decision.success)
      return withAppCors(c, c.req.raw, refusalResponse(c.req.raw, result, { ...decision.headers }));
    if (rules.addressSettings.proxies) c.set("clientAddress", visit.address?.toString());

    const admission = needsFollowing(result) ? new Admission(runtime, result, visit, context) : undefined;
    try {
      if (result.delayMs > 0) await runtime.limiter.sleep(result.delayMs);
      if (admission) c.req.raw = admission.watchRequest(c.req.raw);
      await next();
      if (admission) replaceResponse(c, admission.watchResponse(c.res));
    } catch (error) {
      admission?.end();
      throw error;
    }
    if (result.tightest) decorate(c, decision.headers);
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
