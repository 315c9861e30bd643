import { currentRequest, WorkerEntrypoint } from "#platform";
import { readRules } from "./config/rules-file.ts";
import { Tokens } from "./features/identity/tokens.ts";
import { type GatewayApp, gatewayFor } from "./http/gateway.ts";
import { type Context, DETACHED } from "./limiter/background.ts";
import type { Config, RulesFile } from "./rules/schema/config.ts";
import { hasFunction, isCounting } from "./rules/schema/rule.ts";
import { anything } from "./rules/schema/values.ts";
import { type Admin, Deployment } from "./runtime/deployment.ts";
import { type Bindings, type Options, ParsedRules, rulesIn } from "./runtime/options.ts";
import type { Props, RateLimiterService } from "./service/api.ts";
import { type Host, serviceOn } from "./service/service.ts";

export { type OneLimit, type RateLimitOptions, rateLimit } from "./http/rate-limit.ts";
export { RulesError } from "./rules/schema/errors.ts";
export type { InlinePolicy } from "./rules/schema/inline.ts";
export type { Decision } from "./runtime/decision.ts";
export type * from "./service/api.ts";
export { ManualClock } from "./stores/clock.ts";
export { CounterShard } from "./stores/durable-object/counter-shard.ts";
export { MemoryStore } from "./stores/memory.ts";
export type { Bindings, Options, ParsedRules };

/**
 * Reads a rules file for `rateLimit`, as text or as an object. Throws a `RulesError` with every mistake.
 * It is apart so that other Workers carry neither a YAML parser nor the code that verifies tokens.
 *
 * @example
 * app.use(rateLimit({ rules: parseRules(text) }));
 */
export const parseRules = (source: string | RulesFile, fileName?: string): ParsedRules =>
  new ParsedRules(source, readRules(source, fileName), Tokens);

export interface GatewayOptions extends Options {
  /** From "edgelimit/admin". It does nothing until the `ADMIN_TOKEN` secret is set. */
  readonly admin?: Admin;
}

/** Rules for a gateway or a bare limiter, which has no context to call a function with. */
function configIn(source: string | object, fileName?: string): Config {
  const config = source instanceof ParsedRules ? source.config : readRules(source, fileName);
  const rule = config.rules.filter(isCounting).find(hasFunction);
  if (rule)
    throw new TypeError(`Rule ${JSON.stringify(rule.name)} has a function, which only rateLimit() can call.`);
  return config;
}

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
  const rules = rulesIn(options, { admin: anything });
  const deployment = new Deployment({
    ...options,
    Tokens,
    configFor: ({ RULES }) => (RULES ? configIn(RULES, "RULES") : configIn(rules)),
    linkFor: (self, env) =>
      options.admin?.link(self, env, env.RULES || (rules instanceof ParsedRules ? rules.source : rules)),
  });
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
  // Read now, so that a Worker with invalid rules fails to start and is never deployed.
  const config = configIn(rulesIn(options));
  const Service = serviceOn(PlainHost, new Deployment({ ...options, Tokens, configFor: () => config }));
  return (env) => new Service(currentRequest ?? DETACHED, env);
}
