import { Hono } from "hono";
import * as v from "valibot";
import { liftBans } from "../features/bans.ts";
import { type Check, refuses } from "../limiter/check.ts";
import { remainingOf } from "../limiter/result.ts";
import { keyFor } from "../rules/keys.ts";
import { policyContradictions } from "../rules/policy.ts";
import { clientOf, parseAddress } from "../rules/request/address.ts";
import { UNKNOWN_CLIENT } from "../rules/request/visit.ts";
import type { Exception, Rule } from "../rules/rule.ts";
import { HEADER_NAME } from "../rules/schema/match.ts";
import { namespace, tier } from "../rules/schema/rule.ts";
import { DAY_MS, duration, mapping, named, oneOrMore, parsed, shown, text } from "../rules/schema/values.ts";
import { statedLimit } from "../runtime/limit-fields.ts";
import type { Runtime } from "../runtime/runtime.ts";
import {
  addressIn,
  addressKey,
  formatSubject,
  parseSubject,
  SUBJECT,
  type Subject,
} from "../stores/subject.ts";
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
  subject: v.optional(text(SUBJECT, "a subject as the stats show it")),
  namespace: v.optional(namespace),
};
const target = { rule: anyText, ...keyFields };
const expiry = duration(366 * DAY_MS, "366d");

type Named = { key?: string[]; subject?: string; namespace?: string };

/** Undefined if it cannot be a key under this rule. It has no region, since an operator acts on them all. */
function subjectUnder({ spec }: Rule, named: Named, { rules }: Runtime): Subject | undefined {
  const { ipv6Prefix } = rules.config;
  const written = named.subject === undefined ? undefined : parseSubject(named.subject);
  const client = written && addressIn(written.key);
  let key: string | undefined;
  if (client && client !== UNKNOWN_CLIENT) {
    // An address stands in for any key that a request lacks, but only under its one spelling.
    const address = spec.key.length === 1 ? parseAddress(client.split("/")[0] as string) : undefined;
    key = address && addressKey(clientOf(address, ipv6Prefix));
  } else if (written) {
    key = !client && spec.key.every(({ kind }) => kind === "ip") ? undefined : written.key;
  } else if (named.key?.length === spec.key.length || spec.key[0]?.kind === "global") {
    key = keyFor(spec, named.key ?? [], ipv6Prefix);
  }
  return key === undefined ? undefined : { namespace: written?.namespace ?? named.namespace, key };
}

function locate(c: Call, body: Named & { rule: string }): { runtime: Runtime; rule: Rule; subject: Subject } {
  const runtime = c.var.deployment.runtime(c.env);
  const rule = runtime.rules.named(body.rule);
  if (!rule) throw new AdminError(404, `No rule ${shown(body.rule)} counts keys.`);
  const subject = subjectUnder(rule, body, runtime);
  if (subject) return { runtime, rule, subject };
  throw new AdminError(
    400,
    `Give a subject, or a key that suits ${rule.spec.key.map(({ kind }) => kind).join(" and ")}.`,
  );
}

const NO_NUMBERS = { limit: null, remaining: null, retryAfterMs: null };

async function stateOf(c: Call, { limiter }: Runtime, check: Check): Promise<KeyState> {
  const known = { rule: check.rule.name, subject: check.subject, ...NO_NUMBERS };
  const {
    verdicts: [verdict],
    outcome,
    waitMs,
    reason,
    degraded,
  } = await limiter.peek([check], c.executionCtx);
  if (degraded || !verdict) return { ...known, state: "unknown" };
  const retryAfterMs = outcome === "never" ? null : waitMs;
  if (reason === "banned") return { ...known, retryAfterMs, state: "banned" };
  const state = refuses(verdict) ? "refused" : verdict.reading.outcome === "admitted" ? "ok" : "would-refuse";
  return { ...known, limit: statedLimit(check), remaining: remainingOf(verdict), retryAfterMs, state };
}

async function setException(
  c: Call,
  body: Named & { rule: string; for?: number },
  isBan: boolean,
  effect?: Exception["effect"],
): Promise<Response> {
  const { rule, subject: located } = locate(c, body);
  const subject = formatSubject(located);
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
    const runtime = c.var.deployment.runtime(c.env);
    if (body.rule) locate(c, { ...body, rule: body.rule });
    const suits = ({ name, spec }: Rule): boolean =>
      body.rule ? name === body.rule : spec.key[0]?.kind !== "global";
    const states = runtime.rules.counting.filter(suits).flatMap((rule): (KeyState | Promise<KeyState>)[] => {
      const subject = subjectUnder(rule, body, runtime);
      if (!subject) return [];
      const checks = rule
        .regionsFor()
        .flatMap((region) => rule.checkFor(subject, rule.cost, { plan: body.plan, region }) ?? []);
      if (checks.length > 0) return checks.map((check) => stateOf(c, runtime, check));
      return [
        {
          rule: rule.name,
          subject: formatSubject(subject),
          ...NO_NUMBERS,
          retryAfterMs: 0,
          state: "unlimited",
        },
      ];
    });
    return c.json(await Promise.all(states));
  })
  .post("/reset", async (c) => {
    const { runtime, rule, subject: located } = locate(c, await bodyOf(c, mapping(target)));
    const subject = formatSubject(located);
    await runtime.reset(rule.countersOf(located), c.executionCtx);
    await primary(c).record({ by: author(c), action: `Reset ${subject} under ${shown(rule.spec.name)}` });
    return c.json({ rule: rule.spec.name, subject });
  })
  .post("/ban", async (c) =>
    setException(c, await bodyOf(c, mapping({ ...target, for: expiry })), true, "ban"),
  )
  .post("/unban", async (c) => {
    const body = await bodyOf(c, mapping(target));
    const { runtime, rule, subject } = locate(c, body);
    await liftBans(runtime.limiter, rule.countersOf(subject), c.executionCtx);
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

function requestFrom(url: string, init: RequestInit): Request {
  try {
    return new Request(url, init);
  } catch (error) {
    throw new AdminError(400, `No client can send that request. ${(error as Error).message}`);
  }
}

export async function explain(c: Call): Promise<Response> {
  const { url, method, ip, headers, body, country, asn } = await bodyOf(c, described);
  const runtime = c.var.deployment.runtime(c.env);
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
  const visit = runtime.visit(requestFrom(absolute, init));
  // Otherwise a viewer could test any number of guessed credentials.
  visit.lookupPayer = c.var.role === "admin" ? null : runtime.visit(c.req.raw);
  const about = (): Pick<Explanation, "client" | "account" | "plan"> => ({
    client: visit.client,
    account: visit.identity.account,
    plan: visit.identity.plan,
  });
  const selected = await runtime.selector.select(visit, c.executionCtx);
  if (!("checks" in selected)) {
    if (!selected.rejection) throw new AdminError(429, "Too many credentials have been looked up.");
    const detail = `${selected.rejection.status}: ${selected.rejection.message}`;
    return c.json({ verdict: "rejected", detail, ...about(), rules: [] } satisfies Explanation);
  }
  const rules = [
    ...(await Promise.all(selected.checks.map((check) => stateOf(c, runtime, check)))),
    ...selected.adaptive.map(
      ({ name }): KeyState => ({ rule: name, subject: "global", ...NO_NUMBERS, state: "unknown" }),
    ),
  ];
  const isRefused = rules.some(({ state }) => state === "refused" || state === "banned");
  return c.json({ verdict: isRefused ? "refused" : "admitted", ...about(), rules } satisfies Explanation);
}
