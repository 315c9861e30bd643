import { Hono } from "hono";
import { expect, test, vi } from "vitest";
import {
  createGateway,
  createLimiter,
  ManualClock,
  MemoryStore,
  parseRules,
  rateLimit,
} from "../../src/index.ts";
import { atOnce, inTurn } from "../support/time.js";

const rules = [{ name: "r", limit: 2, window: "1m" }];
const one = { name: "r", algorithm: "sliding-log", limit: 2, window: "1m" };

function serve(app) {
  const clock = new ManualClock();
  const env = { COUNTERS: new MemoryStore(clock) };
  const send = (path = "/", headers = {}, init = {}) =>
    app.request(path, { headers: { "cf-connecting-ip": "192.0.2.1", ...headers }, ...init }, env);
  const statuses = async (...paths) =>
    (await inTurn(paths.length, (index) => send(paths[index]))).map(({ status }) => status);
  return { clock, env, send, statuses };
}

const limited = (options, handler = (c) => c.json(c.var.rateLimit)) =>
  serve(
    new Hono()
      .use(rateLimit(options))
      .all("*", handler)
      .onError((error, c) => c.text(error.message, 500)),
  );

test.each([[rules], [{ rules }], [parseRules("rules: [{ name: r, limit: 2, window: 1m }]")]])(
  "a handler sees the decision, and is not run for a refusal",
  async (given) => {
    const seen = [];
    const { statuses } = limited({ rules: given }, (c) => c.json(seen.push(c.var.rateLimit.remaining)));
    expect([await statuses("/", "/", "/"), seen]).toEqual([
      [200, 200, 429],
      [1, 0],
    ]);
  },
);

test("a raw response with immutable headers gets the limit fields", async () => {
  const { status, headers } = await limited({ rules }, () =>
    Response.redirect("https://example.com/"),
  ).send();
  expect([status, headers.get("location"), headers.get("x-ratelimit-remaining")]).toEqual([
    302,
    "https://example.com/",
    "1",
  ]);
});

test("a missing binding is named", async () => {
  const { env, send } = limited({ rules });
  delete env.COUNTERS;
  expect(await (await send()).text()).toContain("binding COUNTERS is missing");
});

test("the gateway's RULES variable does not replace a middleware's own", async () => {
  const { env, send } = limited({ rules });
  env.RULES = "rules: []";
  expect((await send()).headers.get("x-ratelimit-limit")).toBe("2");
});

test("concurrency works outside workerd too", async () => {
  const { send } = limited({ name: "r", algorithm: "concurrency", limit: 1 }, (c) =>
    c.text("ok", 200, { "content-length": "2" }),
  );
  const first = await send();
  expect([(await send()).status, await first.text()]).toEqual([429, "ok"]);
});

test("a key function counts by what it returns, and by address where that is nothing", async () => {
  const { statuses } = limited({ ...one, limit: 1, key: async (c) => c.req.query("user") });
  expect(await statuses("/?user=a", "/?user=b", "/?user=a", "/?user=192.0.2.1", "/", "/?user=")).toEqual([
    200, 200, 429, 200, 200, 429,
  ]);
});

test("a cost function weighs each request", async () => {
  const { statuses } = limited({ ...one, limit: 10, cost: (c) => Number(c.req.query("n")) });
  expect(await statuses("/?n=8", "/?n=5", "/?n=2", "/?n=0", "/?n=1")).toEqual([200, 429, 200, 200, 429]);
});

test.each(["sliding-window", "token-bucket", "strict-window"])(
  "a limit function keeps one count under %s, and can be 0 or unlimited",
  async (algorithm) => {
    const limits = { "/free": 1, "/pro": 3, "/closed": 0, "/staff": "unlimited" };
    const { statuses, send } = limited({ ...one, algorithm, limit: (c) => limits[c.req.path] });
    expect(await statuses("/free", "/free", "/pro", "/pro", "/pro", "/staff")).toEqual([
      200, 429, 200, 200, 429, 200,
    ]);
    const { status, headers } = await send("/closed");
    expect([status, headers.get("retry-after"), headers.get("ratelimit-policy")]).toEqual([
      429,
      null,
      '"r";q=0;w=60',
    ]);
  },
);

test("a limit function leaves a stated burst as it is", async () => {
  const { send } = limited({ ...one, algorithm: "token-bucket", limit: () => 100, burst: 5 });
  expect((await send()).headers.get("x-ratelimit-limit")).toBe("5");
});

test("a skipped request spends nothing, and still has a decision", async () => {
  const { send, statuses } = limited({ ...one, limit: 1, skip: (c) => c.req.path === "/health" });
  expect(await (await send("/health")).json()).toMatchObject({ success: true, rule: null });
  expect(await statuses("/", "/", "/health")).toEqual([200, 429, 200]);
});

test("the functions are not asked about a preflight, or a request that does not match", async () => {
  const key = vi.fn();
  const { send } = limited({ ...one, key, match: { path: "/api/*" } });
  await send(
    "/api/a",
    { origin: "https://a.example", "access-control-request-method": "GET" },
    { method: "OPTIONS" },
  );
  await send("/other");
  expect(key).not.toHaveBeenCalled();
  await send("/api/a");
  expect(key).toHaveBeenCalledOnce();
});

test.each([
  [{ key: () => ({}) }, "must return a string"],
  [{ cost: () => Number.NaN }, "cost must be a whole number"],
  [{ limit: () => undefined }, "limit must be a whole number"],
  [{ limit: () => 20_000 }, "at most 10000 for sliding-log"],
])("a function's bad answer is an error that names it", async (fields, message) => {
  expect(await (await limited({ ...one, ...fields }).send()).text()).toContain(message);
});

test.each([
  [{ ...one, name: undefined }, "name"],
  [{ ...one, window: 60 }, "needs a unit"],
  [{ ...one, windowMs: 60 }, "windowMs is not a known field"],
  [{ rules, key: () => "a" }, "key is not a known field"],
  [{ rules: "rules: []" }, "parseRules(text)"],
  [{ rules, settings: { jwt: { secret: "KEY" } } }, "parseRules({ jwt, rules })"],
  [{ ...one, key: ["Caller"] }, "would never apply"],
])("bad options throw as the middleware is made", (options, message) => {
  expect(() => rateLimit(options)).toThrow(message);
});

test("settings reach a single limit", async () => {
  const { headers } = await limited({ ...one, settings: { headers: ["ietf"] } }).send();
  expect([headers.has("ratelimit"), headers.has("x-ratelimit-limit")]).toEqual([true, false]);
});

test("the clock is set, not waited for, and each store starts afresh", async () => {
  const app = new Hono()
    .use(rateLimit({ ...one, key: "global", algorithm: "fixed-window", limit: 1, window: "month" }))
    .get("/", (c) => c.text("ok"));
  const { clock, statuses } = serve(app);
  expect(await statuses("/", "/")).toEqual([200, 429]);
  clock.advance(31 * 86_400_000 - 1);
  expect(await statuses("/")).toEqual([429]);
  clock.set(new Date("2030-02-01T00:00:00Z"));
  expect(await statuses("/", "/")).toEqual([200, 429]);
  expect(await serve(app).statuses("/")).toEqual([200]);
});

test("a held request moves the clock on", async () => {
  const { clock, send } = limited({ ...one, algorithm: "leaky-bucket", limit: 6, burst: 3 });
  const startMs = clock.now();
  const responses = await atOnce(4, () => send());
  expect([responses.map(({ status }) => status), clock.now() - startMs]).toEqual([
    [200, 200, 200, 429],
    20_000,
  ]);
});

test("the gateway and the bare limiter run on a memory store too", async () => {
  const given = { rules: [{ ...one, store: "upstash" }] };
  const env = {
    COUNTERS: new MemoryStore(new ManualClock()),
    ORIGIN: { fetch: async () => new Response("origin") },
  };
  const limiter = createLimiter(given)(env);
  const { id } = await limiter.reserve({ rule: "r", key: "192.0.2.1", cost: 2 });
  const { app } = createGateway(given);
  const send = () =>
    app.request("https://example.com/", { headers: { "cf-connecting-ip": "192.0.2.1" } }, env);
  expect((await send()).status).toBe(429);
  await limiter.settle(id, { r: 1 });
  expect(await (await send()).text()).toBe("origin");
});

test("repeated log events leave no timer to keep a finished test running", async () => {
  vi.useFakeTimers();
  const { send } = limited({ rules, log() {} });
  await inTurn(3, () => send("/", { "cf-connecting-ip": "" }));
  expect(vi.getTimerCount()).toBe(0);
  vi.useRealTimers();
});

test("stacked middlewares show the tightest limit, to the handler and the client alike", async () => {
  const app = new Hono()
    .use(rateLimit({ ...one, window: "2s" }))
    .use(rateLimit({ ...one, name: "loose", limit: 100 }))
    .use(rateLimit({ ...one, name: "hourly", limit: 1, window: "1h", match: { path: "/hourly" } }))
    .get("*", (c) => c.json(c.var.rateLimit));
  expect(await (await serve(app).send()).json()).toMatchObject({ rule: "r", remaining: 1 });
  const { send } = serve(app);
  await send("/hourly");
  const { headers } = await send("/hourly");
  expect([headers.get("retry-after"), headers.get("x-ratelimit-reset")]).toEqual(["3600", "3600"]);
});

test("a limit function is asked about a preflight where the rule names OPTIONS", async () => {
  const { send } = limited({ ...one, limit: () => 100, match: { method: "OPTIONS" } });
  const { headers } = await send(
    "/",
    { origin: "https://a.example", "access-control-request-method": "GET" },
    { method: "OPTIONS" },
  );
  expect(headers.get("x-ratelimit-limit")).toBe("100");
});

test("a repeated refusal is the same answer, untouched by what was done to the last, until its wait changes", async () => {
  const app = new Hono()
    .use(async (c, next) => {
      await next();
      c.res.headers.append("x-added", "1");
    })
    .use(rateLimit({ ...one, limit: 1 }))
    .get("/", (c) => c.text("ok"));
  const { send, clock } = serve(app);
  const answer = async (headers) => {
    const response = await send("/", headers);
    return { ...Object.fromEntries(response.headers), status: response.status, text: await response.text() };
  };
  const [, first, ...repeats] = await inTurn(5, () => answer());
  expect(repeats).toEqual([first, first, first]);
  expect((await answer({ origin: "https://a.example" }))["access-control-allow-origin"]).toBe(
    "https://a.example",
  );
  clock.advance(1_000);
  expect(await answer()).toMatchObject({ "retry-after": "59", text: expect.stringContaining("59 s") });
});
