import { expect, test } from "vitest";
import { bundle } from "../../scripts/workerd.ts";
import { inTurn } from "../support/time.js";
import { send, startWorld } from "../support/world.js";

const rules = [
  { name: "emails", key: "caller", limit: 5, window: "1m" },
  { name: "per-ip", limit: 2, window: "1m", match: { path: "/ip" } },
  { name: "pair", key: ["header:x-api-key", "ip"], limit: 2, window: "1m", match: { path: "/pair" } },
  { name: "trial", key: "caller", limit: 1, window: "1m", shadow: true },
];
const emails = { rule: "emails", key: "user" };

test("limit spends, peek does not, and reset gives back", async () => {
  const world = await startWorld({ rules });
  expect(await world.call("limit", { ...emails, cost: 3 })).toEqual({
    success: true,
    rule: "emails",
    limit: 5,
    remaining: 2,
    resetMs: 60_000,
    retryAfterMs: 0,
    headers: expect.objectContaining({ "X-RateLimit-Remaining": "2" }),
    delayMs: 0,
    degraded: false,
    overLimit: [],
    shadowRefused: [],
  });
  expect((await inTurn(10, () => world.call("peek", emails))).at(-1)).toMatchObject({
    success: true,
    remaining: 2,
  });
  expect(await world.call("limit", { ...emails, cost: 3 })).toMatchObject({
    success: false,
    retryAfterMs: 60_000,
    headers: { "Retry-After": "60" },
  });
  expect(await world.call("limit", { ...emails, cost: 1e300 })).toMatchObject({
    retryAfterMs: null,
    reason: "cost-exceeds-limit",
  });
  await world.call("reset", emails);
  expect((await world.call("limit", { ...emails, cost: 3 })).remaining).toBe(2);
});

test("a shadow rule reports what it would have refused", async () => {
  const world = await startWorld({ rules });
  const [, second] = await inTurn(2, () => world.call("limit", { rule: "trial", key: "user" }));
  expect(second).toMatchObject({ success: true, rule: "trial", remaining: 0, shadowRefused: ["trial"] });
  expect(second.headers).toEqual({});
});

test("a key has one counter, whichever interface asks", async () => {
  const world = await startWorld({ rules });
  await world.send("/ip", { ip: "2001:db8::1" });
  expect((await world.call("limit", { rule: "per-ip", key: "2001:db8::2" })).remaining).toBe(0);
  await world.send("/pair", { headers: { "x-api-key": "k" } });
  expect((await world.call("peek", { rule: "pair", key: ["k", "192.0.2.1"] })).remaining).toBe(1);
});

test("check runs the rules on a request and does not proxy it", async () => {
  const world = await startWorld({ rules });
  const check = (path) =>
    world.control("check", "LIMITER", `https://example.com${path}`, {
      headers: { "cf-connecting-ip": "192.0.2.1" },
    });
  expect((await inTurn(3, () => check("/ip"))).map(({ success }) => success)).toEqual([true, true, false]);
  expect(await check("/unlimited")).toMatchObject({ success: true, rule: null, remaining: null });
  expect([await world.status("/ip"), world.origin.received]).toEqual([429, []]);
});

test("bad arguments throw a clear error and spend nothing", async () => {
  const world = await startWorld({ rules });
  const mistakes = [
    [{ rule: "email" }, 'Unknown rule "email"'],
    [{ rule: undefined }, "Name a rule"],
    [{ key: "" }, "not empty"],
    [{ key: 7 }, "must be a string"],
    [{ key: "k".repeat(4097) }, "at most 4096"],
    [{ key: ["a", "b"] }, "must be one string"],
    [{ rule: "pair" }, "a list of 2 strings"],
    [{ rule: "per-ip" }, "must be an IP address"],
    [{ cots: 2 }, "cots is not a known field"],
    ...[-1, 1.5, "2", null].map((cost) => [{ cost }, "The cost must be a whole number"]),
  ];
  for (const [fields, message] of mistakes) {
    await expect(world.call("limit", { ...emails, ...fields })).rejects.toThrow(message);
  }
  await expect(world.call("limit", "emails")).rejects.toThrow("must be an object");
  await expect(world.call("check", {})).rejects.toThrow("takes a Request");
  const { LIMITER } = await world.miniflare.getBindings();
  await expect(async () => LIMITER.limit({ ...emails, cost: Number.NaN })).rejects.toThrow("not NaN");
  expect((await world.control("usage")).calls).toBe(0);
});

test("a binding's props name the rule, and a call cannot override them", async () => {
  const world = await startWorld({ rules, props: { rule: "emails" } });
  const limit = (request) => world.control("call", "WITH_PROPS", "limit", request);
  expect((await limit({ key: "user" })).remaining).toBe(4);
  expect(await limit({ rule: "trial", key: "user" })).toMatchObject({ rule: "emails", remaining: 3 });
  await expect(world.control("check", "WITH_PROPS", "https://example.com/")).rejects.toThrow(
    "confine it to one rule",
  );
});

test("HTTP does not reach the entrypoint", async () => {
  const world = await startWorld({ rules });
  const response = await world.send("/RateLimiter/limit", { method: "POST", body: JSON.stringify(emails) });
  expect([response.text, (await world.control("usage")).calls]).toEqual(["origin", 0]);
});

test("the example caller works with the shipped rules", async () => {
  const caller = {
    name: "caller",
    ...(await bundle("workers/example-caller/index.ts")),
    serviceBindings: { LIMITER: { name: "gateway-0", entrypoint: "RateLimiter" } },
    unsafeDirectSockets: [{ host: "127.0.0.1" }],
  };
  const world = await startWorld({ extra: [caller] });
  const url = await world.miniflare.unsafeGetDirectURL("caller");
  const [first, second] = await inTurn(2, () => send(url, `/?user=1${"&to=a".repeat(200)}`));
  expect([first.text, second.status]).toEqual(["Accepted. 100 emails left.\n", 429]);
});
