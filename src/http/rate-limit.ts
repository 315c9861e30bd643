import type { Context, Env, MiddlewareHandler } from "hono";
import type { InlinePolicy } from "../rules/inline.ts";
import type { Given } from "../rules/request/visit.ts";
import type { Rule } from "../rules/rule.ts";
import { readCost, shown } from "../rules/schema/values.ts";
import { readTier } from "../rules/terms.ts";
import { type Decision, NO_DECISION, tighter } from "../runtime/decision.ts";
import { Deployment } from "../runtime/deployment.ts";
import type { Options, RuleFields } from "../runtime/options.ts";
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

export type RateLimitOptions<E extends Env> = (Options | (OneLimit<E> & Omit<Options, "rules">)) & {
  /** True lets a request pass uncounted. */
  readonly skip?: PerRequest<E, boolean>;
};

const unlessFunction = (value: unknown): unknown => (typeof value === "function" ? undefined : value);

function ruleOf<E extends Env>({ key, cost, limit, ...fields }: OneLimit<E>): RuleFields {
  if ([key].flat().some((part) => /^\s*caller\s*$/i.test(`${part}`)))
    throw new TypeError("A limit with key: caller would never apply. Give a function.");
  return {
    ...fields,
    key: unlessFunction(key),
    cost: unlessFunction(cost),
    limit: typeof limit === "function" ? 1 : limit,
  };
}

function readKey(key: unknown): string | undefined {
  if (key === null || key === undefined) return undefined;
  if (typeof key === "string" || Number.isFinite(key)) return `${key}`;
  throw new TypeError(
    `The key function must return a string, a number or nothing, not a value of type ${typeof key}.`,
  );
}

/** Undefined where nothing is a function. */
function askingOf<E extends Env>({
  key,
  cost,
  limit,
}: OneLimit<E>): ((c: Context<E>, rule: Rule) => Promise<Given>) | undefined {
  if (![key, cost, limit].some((field) => typeof field === "function")) return undefined;
  return async (c, { spec }) => ({
    key: typeof key === "function" ? readKey(await key(c)) : undefined,
    cost: typeof cost === "function" ? readCost(await cost(c)) : undefined,
    tier: typeof limit === "function" ? readTier(spec, await limit(c)) : undefined,
  });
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
  const {
    skip,
    settings,
    upstash,
    log,
    rules: given,
    ...fields
  } = options as Partial<Options> & typeof options;
  const [stray] = given === undefined ? [] : Object.keys(fields);
  if (stray) throw new TypeError(`With rules, the option ${shown(stray)} belongs inside them.`);
  const one = fields as OneLimit<E>;
  const deployment = new Deployment({ rules: given ?? [ruleOf(one)], settings, upstash, log }, "embedded");
  const limit = middlewareFor(deployment, askingOf(one) as never) as MiddlewareHandler;
  if (!skip) return limit;
  return async (c, next) => {
    if (!(await skip(c))) return limit(c, next);
    c.set("rateLimit", tighter(c.get("rateLimit"), NO_DECISION));
    return next();
  };
}
