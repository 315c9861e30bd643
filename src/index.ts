import { currentRequest, WorkerEntrypoint } from "#platform";
import { type GatewayApp, gatewayFor } from "./http/gateway.ts";
import { type Context, DETACHED } from "./limiter/check.ts";
import { Deployment, type GatewayOptions } from "./runtime/deployment.ts";
import type { Bindings, Options } from "./runtime/options.ts";
import type { Props, RateLimiterService } from "./service/api.ts";
import { type Host, serviceOn } from "./service/service.ts";

export { type OneLimit, type RateLimitOptions, rateLimit } from "./http/rate-limit.ts";
export type { InlinePolicy } from "./rules/inline.ts";
export { RulesError } from "./rules/schema/errors.ts";
export type { Decision } from "./runtime/decision.ts";
export type * from "./service/api.ts";
export { ManualClock } from "./stores/clock.ts";
export { CounterShard } from "./stores/durable-object/counter-shard.ts";
export { MemoryStore } from "./stores/memory.ts";
export type { Bindings, GatewayOptions, Options };

export interface Gateway {
  /** The Worker's default export. */
  readonly app: GatewayApp;
  /** The entrypoint for service bindings. */
  readonly RateLimiter: new (
    ctx: ExecutionContext<Props>,
    env: Bindings,
  ) => WorkerEntrypoint<Bindings, Props> & RateLimiterService;
}

/** The proxy and the service binding, sharing one limiter. The `RULES` variable, if set, replaces `rules`. */
export function createGateway(options: GatewayOptions): Gateway {
  if (options.rules === undefined) throw new TypeError("A gateway needs the option rules.");
  const deployment = new Deployment(options, "gateway");
  const RateLimiter = serviceOn(WorkerEntrypoint as unknown as Host, deployment);
  return {
    app: gatewayFor(deployment, options.admin),
    RateLimiter: RateLimiter as unknown as Gateway["RateLimiter"],
  };
}

class PlainHost {
  readonly ctx: Context;
  readonly env: object;

  constructor(ctx: Context, env: object) {
    this.ctx = ctx;
    this.env = env;
  }
}

/**
 * The service binding's methods, inside your own Worker. Create it once, outside any handler.
 *
 * @example
 * const limiter = createLimiter({ rules: [{ name: "emails", key: "caller", limit: 300, window: "3h" }] });
 * const decision = await limiter(env).limit({ rule: "emails", key: user.id });
 */
export function createLimiter(options: Partial<Options> = {}): (env: object) => RateLimiterService {
  const Service = serviceOn(PlainHost, new Deployment(options, "embedded"));
  return (env) => new Service(currentRequest ?? DETACHED, env);
}
