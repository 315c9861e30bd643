import type { Context, Env, MiddlewareHandler } from "hono";
import type { Config, RuleFields, RulesFile } from "../rules/schema/config.ts";
import type { InlinePolicy } from "../rules/schema/inline.ts";
import { parseConfig } from "../rules/schema/parse.ts";
import { isCounting } from "../rules/schema/rule.ts";
import { anything } from "../rules/schema/values.ts";
import { type Decision, NO_DECISION, tighter } from "../runtime/decision.ts";
import { Deployment } from "../runtime/deployment.ts";
import { type Options, ParsedRules, rulesIn } from "../runtime/options.ts";
import { middlewareFor } from "./middleware.ts";

declare module "hono" {
  interface ContextVariableMap {
    rateLimit: Decision;
  }
}

type PerRequest<E extends Env, T> = (c: Context<E>) => T | Promise<T>;

/** One rule, written in code. */
export interface OneLimit<E extends Env> extends Omit<InlinePolicy, "limit"> {
  readonly limit: number | PerRequest<E, number | "unlimited">;
  /** As in the rules, or a function. Where that gives nothing, the client's address stands in. */
  readonly key?: string | readonly string[] | PerRequest<E, string | number | null | undefined>;
  readonly cost?: number | string | PerRequest<E, number>;
  readonly match?: object;
  readonly ignoreCase?: boolean;
  readonly estimate?: number;
  readonly count?: {
    readonly status?: number | string | readonly (number | string)[];
    readonly header?: string;
  };
  readonly wait?: string;
  readonly margin?: number | string;
  readonly ban?: { readonly after: number; readonly within?: string; readonly for: string };
  readonly response?: {
    readonly status?: number;
    readonly body?: string;
    readonly contentType?: string;
    readonly redirect?: string;
  };
  readonly billingDate?: string;
  readonly plans?: object;
  readonly overrides?: object;
  readonly priorities?: readonly object[];
}

export type RateLimitOptions<E extends Env> = Omit<Options, "rules"> &
  (OneLimit<E> | { readonly rules: readonly RuleFields[] | RulesFile | ParsedRules }) & {
    /** True lets a request pass uncounted. */
    readonly skip?: PerRequest<E, boolean>;
  };

function readObjects(source: string | object): Config {
  const config = typeof source === "string" ? undefined : parseConfig(source);
  if (config && !config.jwt) return config;
  throw new TypeError(
    'Write rules: parseRules(text) for rules as text, or rules: parseRules({ jwt, rules }) to verify tokens. Import parseRules from "edgelimit".',
  );
}

/**
 * Hono middleware that answers 429 before the handler runs. Handlers find the decision in `c.var.rateLimit`.
 * It takes `rules`, or the fields of one rule, and throws at once if they are invalid.
 *
 * @example
 * app.use(rateLimit({ name: "api", limit: 100, window: "1m", key: (c) => c.req.header("x-api-key") }));
 */
// biome-ignore lint/suspicious/noExplicitAny: Hono's own default, which suits an app of any type.
export function rateLimit<E extends Env = any>(options: RateLimitOptions<E>): MiddlewareHandler<E> {
  const { skip, settings, upstash, log, ...fields } = options;
  const hasRules = "rules" in fields && fields.rules !== undefined;
  const source = rulesIn((hasRules ? options : { rules: [fields], settings }) as Options, { skip: anything });
  const { config, Tokens } =
    source instanceof ParsedRules ? source : { config: readObjects(source), Tokens: undefined };
  if (!hasRules && config.rules.some((rule) => isCounting(rule) && rule.key[0]?.kind === "caller"))
    throw new TypeError("A limit with key: caller would never apply. Give a function.");
  const limit = middlewareFor(
    new Deployment({ configFor: () => config, Tokens, upstash, log }),
  ) as MiddlewareHandler;
  if (!skip) return limit;
  return async (c, next) => {
    if (!(await skip(c))) return limit(c, next);
    c.set("rateLimit", tighter(c.get("rateLimit"), NO_DECISION));
    return next();
  };
}
