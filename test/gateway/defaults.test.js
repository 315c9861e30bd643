import { Hono } from "hono";
import { validator } from "hono/validator";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { readRules, readStoredRules } from "../../src/config/rules-file.ts";
import { createLimiter, ManualClock, MemoryStore, parseRules, rateLimit } from "../../src/index.ts";
import { RuleSet } from "../../src/rules/rule-set.ts";
import { JWT_SECRET, sign } from "../support/accounts.js";
import { startOperated } from "../support/admin.js";
import { startIsolate } from "../support/isolate.js";
import { inTurn } from "../support/time.js";

const one = { name: "r", limit: 2, window: "1m" };

function serve(...middlewares) {
  const clock = new ManualClock();
  const env = { COUNTERS: new MemoryStore(clock), JWT_SECRET };
  const app = new Hono();
  for (const each of middlewares) app.use(...[each].flat());
  app.all("*", (c) => c.text("ok")).onError((error, c) => c.text(error.message, 500));
  const send = (path = "/", { headers, ...init } = {}) =>
    app.request(path, { headers: { "cf-connecting-ip": "192.0.2.1", ...headers }, ...init }, env);
  const statuses = async (count, ...request) =>
    (await inTurn(count, () => send(...request))).map(({ status }) => status);
  return { clock, send, statuses };
}

function limiterWith(rules) {
  const clock = new ManualClock();
  return { clock, limiter: createLimiter({ rules })({ COUNTERS: new MemoryStore(clock) }) };
}

describe("a rule that names no algorithm", () => {
  test("admits 2 a minute when they come every 30 s", async () => {
    const { clock, send } = serve(rateLimit(one));
    const statuses = await inTurn(20, async () => (await send().finally(() => clock.advance(30_000))).status);
    expect(new Set(statuses)).toEqual(new Set([200]));
  });

  test.each([
    [undefined, "86400"],
    ["sliding-window", "172800"],
  ])("with algorithm %s, makes 1 a day wait %s s", async (algorithm, seconds) => {
    const { send } = serve(rateLimit({ ...one, algorithm, limit: 1, window: "1d" }));
    expect((await inTurn(2, () => send()))[1].headers.get("retry-after")).toBe(seconds);
  });

  test("keeps a key's count when its plan takes it across a limit of 32, either way", async () => {
    const { limiter } = limiterWith([{ ...one, key: "caller", limit: 10, plans: { pro: 100 } }]);
    const left = async (plan, cost) => (await limiter.limit({ rule: "r", key: "k", plan, cost })).remaining;
    expect([await left(undefined, 4), await left("pro", 3), await left(undefined, 1)]).toEqual([6, 93, 2]);
  });
});

describe("a reservation", () => {
  const bucket = { name: "r", algorithm: "token-bucket", limit: 10, window: "1h" };

  function altered(id, change) {
    const parts = JSON.parse(Buffer.from(id, "base64url"));
    parts[3] = parts[3].map((line) => ({ ...line, ...change(line) }));
    return Buffer.from(JSON.stringify(parts)).toString("base64url");
  }

  test.each([
    ["limit", { rule: "r" }, () => ({ limit: 1e14 })],
    ["burst", { rule: "r" }, () => ({ burst: 1e14 })],
    ["limit, under a policy", { policy: bucket }, () => ({ limit: 1e14 })],
    ["policy", { policy: bucket }, ({ policy }) => ({ policy: { ...policy, warmup: "1s" } })],
  ])("whose id has an altered %s settles nothing", async (_name, named, change) => {
    const { limiter, clock } = limiterWith([{ ...bucket, key: "caller" }]);
    const { id } = await limiter.reserve({ ...named, key: "k", cost: 10 });
    clock.advance(1_000);
    expect(await limiter.settle(altered(id, change), { r: 9 })).toBe(false);
    expect((await limiter.peek({ ...named, key: "k" })).remaining).toBe(0);
    expect(await limiter.settle(id, { r: 9 })).toBe(true);
  });

  test("cannot be renewed once its slot has been taken, though its other rule is still open", async () => {
    const { limiter, clock } = limiterWith([
      { name: "slots", key: "caller", algorithm: "concurrency", limit: 1 },
      { ...one, key: "caller" },
    ]);
    const slot = { rule: "slots", key: "a" };
    const { id } = await limiter.acquire([slot, { rule: "r", key: "b" }]);
    expect(await limiter.renew(id)).toBe(true);
    clock.advance(31_000);
    expect((await limiter.acquire(slot)).success).toBe(true);
    expect(await limiter.renew(id)).toBe(false);
  });
});

test.each([
  [["upstash", "durable-object"], "durable-object"],
  [["durable-object", "upstash"], "durable-object"],
  [["upstash", "upstash"], "upstash"],
  [[], "durable-object"],
])("with rules on %j, policies and our own limits use %s", (stores, expected) => {
  const rules = new RuleSet(readRules(stores.map((store, index) => ({ ...one, name: `r${index}`, store }))));
  expect([rules.forPolicy(one).store, rules.lookups.store]).toEqual([expected, expected]);
});

describe("a key set", () => {
  const file = (fields) => `jwt: { jwks: "https://auth.example.com/keys", ${fields} }\nrules: []\n`;

  test.each([
    ["", /needs an issuer.*\n.*needs an audience/],
    ["issuer: a", /needs an audience/],
    ["audience: a", /needs an issuer/],
  ])("with only %j is refused", (fields, message) => {
    expect(() => readRules(file(fields))).toThrow(message);
  });

  test("may say that any will do", () => {
    expect(readRules(file('issuer: "*", audience: "*"')).jwt.issuer).toEqual(["*"]);
  });

  test("that an earlier release stored stays in force as it was", () => {
    const { jwt, rules } = readStoredRules(`${file("issuer: a")}---\nrules: [{ name: x }]`, "stored");
    expect([jwt.issuer, jwt.audience, rules]).toEqual([["a"], ["*"], []]);
  });
});

describe("the middleware", () => {
  test("charges once a request that meets it twice", async () => {
    const limit = rateLimit(one);
    expect(await serve(["/api", limit], ["/api/*", limit]).statuses(3, "/api")).toEqual([200, 200, 429]);
  });

  test("verifies tokens under rules from parseRules", async () => {
    const rules = parseRules({
      jwt: { secret: "JWT_SECRET" },
      rules: [{ ...one, key: "jwt:sub", overrides: { a: 1 } }],
    });
    const headers = { authorization: `Bearer ${await sign({ sub: "a" })}` };
    expect(await serve(rateLimit({ rules })).statuses(2, "/", { headers })).toEqual([200, 429]);
  });

  test("takes overrides beside a key function and a limit function", async () => {
    const overrides = { vip: 3, constructor: 1, closed: 0 };
    const { statuses } = serve(
      rateLimit({ ...one, limit: () => 2, key: (c) => c.req.query("as"), overrides }),
    );
    const admitted = async (key) =>
      (await statuses(5, `/?as=${key}`)).filter((status) => status === 200).length;
    expect(await Promise.all(["vip", "constructor", "closed", "other"].map(admitted))).toEqual([3, 1, 0, 2]);
  });

  test.each(["sliding-window", "token-bucket", "leaky-bucket", "concurrency"])(
    "refuses everything under a %s limit of 0, with no time to retry",
    async (algorithm) => {
      const { status, headers } = await serve(rateLimit({ ...one, algorithm, limit: 0 })).send();
      expect([status, headers.get("retry-after"), headers.get("x-ratelimit-limit")]).toEqual([
        429,
        null,
        "0",
      ]);
    },
  );

  const multipart = () => {
    const form = new FormData();
    form.set("email", "a");
    return { body: form };
  };
  const json = () => ({ body: '{"email":"a"}', headers: { "content-type": "application/json" } });
  const form = () => ({ body: new URLSearchParams({ email: "a" }) });
  const reading = (method) => (c, next) => c.req[method]().then(next);

  test.each([
    ["the JSON validator", validator("json", (value) => value), json],
    ["the form validator", validator("form", (value) => value), form],
    ["the form validator, on multipart", validator("form", (value) => value), multipart],
    ["parseBody", reading("parseBody"), multipart],
    ["text", reading("text"), form],
  ])("counts a body's key after %s", async (_name, earlier, init) => {
    const { send } = serve(earlier, rateLimit({ ...one, key: "body:email" }));
    const from = (index) => {
      const { body, headers } = init();
      return send("/", {
        method: "POST",
        body,
        headers: { ...headers, "cf-connecting-ip": `192.0.2.${index}` },
      });
    };
    expect((await inTurn(3, from)).map(({ status }) => status)).toEqual([200, 200, 429]);
  });

  test("names the cause when the raw body is gone", async () => {
    const { send } = serve(
      (c, next) => c.req.raw.text().then(next),
      rateLimit({ ...one, key: "body:email" }),
    );
    expect(await (await send("/", { method: "POST", ...json() })).text()).toContain(
      "an earlier middleware read c.req.raw",
    );
  });
});

test("only the middleware takes functions", () => {
  expect(() => createLimiter({ rules: [{ ...one, limit: () => 1 }] })).toThrow("only rateLimit() can call");
});

describe("an upload that stalls, from an address that is already refused", () => {
  const rules = [one, { name: "by-email", key: "body:email", limit: 100, window: "1m" }];
  const upload = (body) =>
    new Request("https://example.com/", {
      method: "POST",
      body,
      duplex: "half",
      headers: { "cf-connecting-ip": "192.0.2.1" },
    });
  const decide = ({ runtime, context }, request) => runtime.decide(runtime.visit(request), context);

  test("is refused unread by an isolate that knows, and soon by one that does not", async () => {
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const here = startIsolate(rules);
    await inTurn(3, () => decide(here, upload("email=a")));
    const unread = upload(new ReadableStream());
    const clone = vi.spyOn(unread, "clone");
    expect([(await decide(here, unread)).outcome, clone.mock.calls]).toEqual(["wait", []]);

    const elsewhere = decide(startIsolate(rules, { store: here.store }), upload(new ReadableStream()));
    await vi.advanceTimersByTimeAsync(150);
    expect((await elsewhere).outcome).toBe("wait");
  });
});

test("Explain blames a method that no client can send on its caller", async () => {
  const world = await startOperated();
  expect((await world.api("POST", "explain", { url: "/", method: "FOO" })).status).toBe(400);
});

describe("a ban", () => {
  const rule = { name: "r", key: "caller", limit: 3, window: "1h" };

  test("gives no retry time to a cost that can never pass", async () => {
    const { limiter } = limiterWith([{ ...rule, ban: { after: 1, for: "2m" } }]);
    const decisions = await inTurn(2, () => limiter.limit({ rule: "r", key: "k", cost: 4 }));
    expect(decisions).toMatchObject(Array(2).fill({ reason: "cost-exceeds-limit", retryAfterMs: null }));
    expect(await limiter.limit({ rule: "r", key: "k" })).toMatchObject({
      reason: "banned",
      retryAfterMs: 120_000,
    });
  });

  test("that is shorter than the wait for the limit leaves that wait, and its balance", async () => {
    const { limiter } = limiterWith([{ ...rule, ban: { after: 1, for: "5s" } }]);
    const last = (await inTurn(5, () => limiter.limit({ rule: "r", key: "k" }))).at(-1);
    expect([last.reason, last.limit, last.retryAfterMs]).toEqual([undefined, 3, 3_600_000]);
  });

  test("costs the store nothing under a limit of 0", async () => {
    const isolate = startIsolate([{ ...rule, limit: 0, ban: { after: 1, for: "5s" } }]);
    await inTurn(5, () => isolate.charge());
    expect(isolate.store.calls).toEqual([]);
  });
});

test("the bare limiter takes what parseRules returns", async () => {
  const { limiter } = limiterWith(parseRules("rules: [{ name: r, key: caller, limit: 2, window: 1m }]"));
  expect((await limiter.limit({ rule: "r", key: "k" })).remaining).toBe(1);
});
