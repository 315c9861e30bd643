import { Hono } from "hono";
import * as v from "valibot";
import { type Check, checkOf } from "../limiter/check.ts";
import { refuses, remainingOf } from "../limiter/outcome.ts";
import type { Exception } from "../rules/exceptions.ts";
import { subjectFor } from "../rules/keys.ts";
import { policyContradictions } from "../rules/policy.ts";
import { clientOf, parseAddress } from "../rules/request/address.ts";
import { Rejection } from "../rules/request/rejection.ts";
import { UNKNOWN_CLIENT } from "../rules/request/visit.ts";
import type { Rule } from "../rules/rule.ts";
import { HEADER_NAME } from "../rules/schema/match.ts";
import { tier } from "../rules/schema/rule.ts";
import { DAY_MS, duration, mapping, named, oneOrMore, parsed, shown, text } from "../rules/schema/values.ts";
import { statedLimit } from "../runtime/limit-fields.ts";
import type { Engine } from "../runtime/runtime.ts";
import { namespace } from "../service/props.ts";
import { inNamespace, inRegion, REGIONS, withoutNamespace, withoutRegion } from "../stores/placement.ts";
import type { Explanation, KeyState } from "./answers.ts";
import { type AdminEnv, author, bodyOf, type Call, primary } from "./call.ts";
import { AdminError } from "./errors.ts";

const anyText = text(/./, "text");

/** A key as a client sends it, or a subject as the numbers show it. */
const keyFields = {
  key: v.optional(
    oneOrMore(
      parsed((input) =>
        typeof input === "string" && /^.{1,4096}$/s.test(input)
          ? input
          : new Error("must be text of 1 to 4,096 characters"),
      ),
    ),
  ),
  subject: v.optional(
    text(
      /^(\w+@)?([\w-]{1,32}~)?(global|ip:[\w.:/]{1,50}|keys?:[0-9a-f]{32})$/,
      "a subject as the stats show it",
    ),
  ),
  namespace: v.optional(namespace),
};
const target = { rule: anyText, ...keyFields };
const expiry = duration(366 * DAY_MS, "366d");

type Named = { key?: string[]; subject?: string; namespace?: string };

function subjectUnder(rule: Rule, named: Named, engine: Engine): string | undefined {
  const written = named.subject && withoutRegion(named.subject);
  const subject = bareSubject(rule, named.key, written && withoutNamespace(written), engine);
  return subject && inNamespace(written?.includes("~") ? written.split("~")[0] : named.namespace, subject);
}

function bareSubject(
  { spec }: Rule,
  key: string[] | undefined,
  bare: string | undefined,
  { rules }: Engine,
): string | undefined {
  if (bare?.startsWith("ip:") && bare !== `ip:${UNKNOWN_CLIENT}`) {
    // An address stands in for any key that a request lacks, but only under its one spelling.
    const address = parseAddress(bare.slice("ip:".length).split("/")[0] as string);
    return spec.key.length === 1 && address ? `ip:${clientOf(address, rules.config.ipv6Prefix)}` : undefined;
  }
  if (bare)
    return spec.key[0]?.kind === "ip" && spec.key.length === 1 && !bare.startsWith("ip:") ? undefined : bare;
  return key?.length === spec.key.length || spec.key[0]?.kind === "global"
    ? subjectFor(spec, key ?? [], rules.config.ipv6Prefix)
    : undefined;
}

function locate(c: Call, body: Named & { rule: string }): { engine: Engine; rule: Rule; subject: string } {
  const engine = c.var.deployment.engine(c.env);
  const rule = engine.rules.named(body.rule);
  if (!rule || rule.spec.adaptive) throw new AdminError(404, `No rule ${shown(body.rule)} counts keys.`);
  const subject = subjectUnder(rule, body, engine);
  if (!subject)
    throw new AdminError(
      400,
      `Give a subject, or a key that suits ${rule.spec.key.map(({ kind }) => kind).join(" and ")}.`,
    );
  return { engine, rule, subject };
}

const everywhere = ({ spec }: Rule, subject: string): string[] =>
  spec.placement === "regional" ? REGIONS.map((region) => inRegion(region, subject)) : [subject];

/** The key's counters as they are stored, whatever exception it has. */
const countersOf = (rule: Rule, subject: string): Check[] =>
  everywhere(rule, subject).flatMap((each) => {
    const limit = rule.limitFor("", {});
    return limit ? checkOf(limit, each, rule.cost) : [];
  });

async function stateOf(c: Call, engine: Engine, check: Check): Promise<KeyState> {
  const { name: rule, role } = check.limit;
  const unknown = { rule, subject: check.subject, limit: null, remaining: null, retryAfterMs: null };
  if (role === "shedding") return { ...unknown, state: "unknown" };
  const { verdicts, reason, retryAfterMs, degraded } = await engine.limiter.peek([check], c.executionCtx);
  const quota = verdicts.find((verdict) => verdict.check.limit.role === "quota");
  if (degraded) return { ...unknown, state: "unknown" };
  const state =
    reason === "banned"
      ? reason
      : verdicts.some(refuses)
        ? "refused"
        : quota?.reading.waitMs === 0
          ? "ok"
          : "would-refuse";
  return {
    ...unknown,
    ...(quota && { limit: statedLimit(quota.check), remaining: remainingOf(quota) }),
    retryAfterMs,
    state,
  };
}

async function setException(
  c: Call,
  body: Named & { rule: string; for?: number },
  isBan: boolean,
  effect?: Exception["effect"],
): Promise<Response> {
  const { rule, subject } = locate(c, body);
  const key = { rule: rule.spec.name, subject };
  const [fault] = typeof effect === "object" ? policyContradictions({ ...rule.spec, ...effect }) : [];
  if (fault) throw new AdminError(400, `The ${fault.join(" ")}.`);
  const exception = effect && { ...key, effect, untilMs: Date.now() + (body.for ?? 0) };
  const what = isBan
    ? "ban"
    : `override${typeof effect === "object" ? ` to ${effect.limit}` : effect ? " to unlimited" : ""}`;
  const action = `${exception ? "Set" : "Lifted"} ${what} of ${subject} under ${shown(key.rule)}${exception ? `, until ${new Date(exception.untilMs).toISOString()}` : ""}`;
  if (!(await primary(c).setException(key, isBan, exception, { by: author(c), action }))) {
    throw new AdminError(
      409,
      "There are already 1,000 bans and overrides. Move lasting ones into the rules.",
    );
  }
  await c.var.catchUp();
  return c.json(exception ?? key);
}

export const keysRoutes = new Hono<AdminEnv>()
  .get("/exceptions", async (c) => Response.json((await primary(c).snapshot()).exceptions))
  .post("/inspect", async (c) => {
    const body = await bodyOf(
      c,
      mapping({ ...keyFields, rule: v.optional(anyText), plan: v.optional(anyText) }),
    );
    if (!body.key && !body.subject) throw new AdminError(400, "Give a key or a subject.");
    const engine = c.var.deployment.engine(c.env);
    if (body.rule) locate(c, { ...body, rule: body.rule });
    const suits = ({ spec }: Rule): boolean =>
      body.rule ? spec.name === body.rule : !spec.adaptive && spec.key[0]?.kind !== "global";
    const states = engine.rules.all.filter(suits).flatMap((rule): (KeyState | Promise<KeyState>)[] => {
      const subject = subjectUnder(rule, body, engine);
      const limit = subject && rule.limitFor(subject, body);
      if (!subject) return [];
      if (!limit)
        return [
          {
            rule: rule.spec.name,
            subject,
            limit: null,
            remaining: null,
            retryAfterMs: 0,
            state: "unlimited",
          },
        ];
      return everywhere(rule, subject).map((each) => stateOf(c, engine, checkOf(limit, each, rule.cost)));
    });
    return c.json(await Promise.all(states));
  })
  .post("/reset", async (c) => {
    const { engine, rule, subject } = locate(c, await bodyOf(c, mapping(target)));
    await engine.limiter.reset(countersOf(rule, subject), c.executionCtx);
    await primary(c).record({ by: author(c), action: `Reset ${subject} under ${shown(rule.spec.name)}` });
    return c.json({ rule: rule.spec.name, subject });
  })
  .post("/ban", async (c) =>
    setException(c, await bodyOf(c, mapping({ ...target, for: expiry })), true, "ban"),
  )
  .post("/unban", async (c) => {
    const body = await bodyOf(c, mapping(target));
    const { engine, rule, subject } = locate(c, body);
    await engine.limiter.unban(countersOf(rule, subject), c.executionCtx);
    return setException(c, body, true);
  })
  .post("/override", async (c) => {
    const body = await bodyOf(c, mapping({ ...target, limit: tier, for: expiry }));
    return setException(c, body, false, body.limit);
  })
  .post("/restore", async (c) => setException(c, await bodyOf(c, mapping(target)), false));

const described = mapping({
  url: anyText,
  method: v.optional(text(/^[a-z]+$/i, "an HTTP method"), "GET"),
  ip: v.optional(anyText),
  headers: v.optional(named(text(/^[ -~]*$/, "ASCII text"), HEADER_NAME)),
  body: v.optional(text(/^/, "text", false)),
  country: v.optional(anyText),
  asn: v.optional(anyText),
});

export async function explain(c: Call): Promise<Response> {
  const { url, method, ip, headers, body, country, asn } = await bodyOf(c, described);
  const engine = c.var.deployment.engine(c.env);
  const absolute = url.startsWith("/") ? new URL(c.req.url).origin + url : url;
  if (!/^https?:\/\/./.test(absolute) || !URL.canParse(absolute))
    throw new AdminError(400, "url must be a path or a whole URL.");
  if (ip && !parseAddress(ip)) throw new AdminError(400, "ip must be an address.");
  if (body && /^(GET|HEAD)$/i.test(method)) throw new AdminError(400, "A body needs a method such as POST.");
  const init = {
    method,
    body,
    headers: { ...headers, ...(ip && { "cf-connecting-ip": ip }) },
    cf: { country: country?.toUpperCase(), asn },
  };
  const visit = engine.visit(new Request(absolute, init));
  // Otherwise a viewer could test any number of guessed credentials.
  visit.lookupPayer = c.var.role === "admin" ? null : engine.visit(c.req.raw);
  const about = (): Pick<Explanation, "client" | "account" | "plan"> => ({
    client: visit.client,
    account: visit.identity.account,
    plan: visit.identity.plan,
  });
  const checks = await engine.checksFor(visit, c.executionCtx);
  if (checks instanceof Rejection) {
    const detail = `${checks.status}: ${checks.message}`;
    return c.json({ verdict: "rejected", detail, ...about(), rules: [] } satisfies Explanation);
  }
  if (!Array.isArray(checks)) throw new AdminError(429, "Too many credentials have been looked up.");
  const rules = await Promise.all(checks.map((check) => stateOf(c, engine, check)));
  const isRefused = rules.some(({ state }) => state === "refused" || state === "banned");
  return c.json({ verdict: isRefused ? "refused" : "admitted", ...about(), rules } satisfies Explanation);
}
