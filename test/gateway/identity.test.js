import { createHash } from "node:crypto";
import { exportJWK, generateKeyPair, UnsecuredJWT } from "jose";
import { describe, expect, test, vi } from "vitest";
import { JWT_SECRET, sign, startAccounts } from "../support/accounts.js";
import { atOnce, countOf, inTurn, START_MS } from "../support/time.js";
import { startOrigin, startWorld } from "../support/world.js";

const tiered = (key, fields) => [
  { name: "r", key, limit: 2, window: "1h", plans: { pro: 50, top: "unlimited" }, ...fields },
];
const balance = ({ status, headers }) =>
  `${status} ${headers["x-ratelimit-remaining"]}/${headers["x-ratelimit-limit"]}`;
const sha256 = (text) => `sha256:${createHash("sha256").update(text).digest("hex")}`;

describe("identify", () => {
  async function start({ identify, rule, settings } = {}) {
    const service = await startAccounts();
    const world = await startWorld({
      rules: tiered("account", rule),
      settings: {
        identify: { from: "header:x-api-key", service: service.url, timeout: "20s", ...identify },
        ...settings,
      },
      vars: { SERVICE_TOKEN: "t" },
    });
    const as = (key, ip) =>
      world.send("/", { ip, headers: { "x-api-key": key, "x-plan": "top" } }).then(balance);
    return { ...world, service, as };
  }

  test("keys of one account share its plan's limit, and invented keys are anonymous", async () => {
    const { as, service } = await start({
      identify: { secret: "SERVICE_TOKEN" },
      rule: { overrides: { vip: 9 } },
    });
    const keys = [
      "real/a/pro",
      "Bearer real/a/pro/2027-01-05",
      "real/a/other",
      "real/vip/pro",
      "real/b/top",
      "x/a/pro",
      "y",
      "z",
    ];
    expect(await inTurn(8, (index) => as(keys[index]))).toEqual([
      "200 49/50",
      "200 48/50",
      "429 0/2",
      "200 8/9",
      "200 undefined/undefined",
      "200 1/2",
      "200 0/2",
      "429 0/2",
    ]);
    expect(service.received[0].headers.authorization).toBe("Bearer t");
  });

  test("answers and misses are cached, and concurrent requests share one look-up", async () => {
    const world = await start();
    const both = () => atOnce(20, (index) => world.as(index % 2 ? "real/a/pro" : "invented"));
    const lookUpsAt = async (second) =>
      (await world.at(second)) && (await both()) && world.service.received.length;
    expect([await lookUpsAt(0), await lookUpsAt(29), await lookUpsAt(30), await lookUpsAt(300)]).toEqual([
      2, 2, 3, 5,
    ]);
  });

  test("look-ups are limited for each address, and known keys still pass", async () => {
    const { as, service } = await start({ identify: { lookupsPerMinute: 3 }, rule: { limit: 100 } });
    await as("real/a/pro");
    const answers = await inTurn(20, (index) => as(`invented-${index}`));
    expect([service.received.length, countOf(answers, "429 0/3")]).toEqual([3, 18]);
    expect([await as("real/a/pro"), await as("real/b/pro", "192.0.2.2")]).toEqual(["200 48/50", "200 49/50"]);
  });

  test.each([
    ["anonymous", "200 1/2"],
    ["deny", "503 undefined/undefined"],
  ])("when the service fails, the last answer stands, and otherwise %s", async (onError, expected) => {
    const world = await start({ identify: { onError } });
    await world.as("real/a/pro");
    world.service.status = 500;
    await world.at(400);
    expect([await world.as("real/a/pro"), await world.as("real/hunter2/pro")]).toEqual([
      "200 48/50",
      expected,
    ]);
    await vi.waitFor(() => expect(world.events()[0].event).toBe("identify-failed"));
    expect(world.logs.join()).not.toContain("hunter2");
  });

  test("parallel requests with one new key spend one look-up, however slow the store", async () => {
    const world = await start({ identify: { lookupsPerMinute: 2 } });
    await world.control("setConditions", { roundTripMs: 100 });
    expect(
      (await atOnce(20, () => world.as("real/a/pro"))).filter((answer) => !answer.startsWith("200")),
    ).toEqual([]);
  });

  test("junk beside a real key changes nothing, and two real keys are refused", async () => {
    const { as } = await start();
    expect([await as("junk, real/a/pro"), await as("real/a/pro, real/b/pro")]).toEqual([
      "200 49/50",
      "400 undefined/undefined",
    ]);
  });

  test("the answer's billing date sets the month", async () => {
    const world = await start({ rule: { algorithm: "fixed-window", window: "month" } });
    const { headers } = await world.send("/", { headers: { "x-api-key": "real/a/pro/2026-06-11" } });
    expect(headers["x-ratelimit-reset"]).toBe(`${10 * 86_400}`);
  });

  test("lists take addresses, ranges, accounts and hashed keys, and deny wins", async () => {
    const settings = {
      allow: ["10.0.0.0/8", { header: { "x-api-key": sha256("probe") } }, { account: "ours" }],
      deny: ["10.6.6.6", { account: "bad" }],
    };
    const { as } = await start({ settings });
    const free = "200 undefined/undefined";
    expect([
      await as("a", "10.1.1.1"),
      await as("probe"),
      await as("real/ours"),
      await as("probe, a"),
    ]).toEqual([free, free, free, "200 1/2"]);
    expect([await as("probe", "10.6.6.6"), await as("real/bad", "10.1.1.1")]).toEqual(
      Array(2).fill("403 undefined/undefined"),
    );
  });
});

describe("jwt", () => {
  const bearer = (world) => (token) =>
    world.send("/", { headers: { authorization: `Bearer ${token}` } }).then(balance);

  test("a verified claim is the key and names the plan, and any other token is no token", async () => {
    const jwt = { secret: "JWT_SECRET", planClaim: "plan", audience: "api" };
    const as = bearer(
      await startWorld({ rules: tiered("jwt:sub", { limit: 9 }), settings: { jwt }, vars: { JWT_SECRET } }),
    );
    const claims = { sub: "a", plan: "pro", aud: "api" };
    const tokens = [
      await sign(claims),
      await sign({ ...claims, jti: "another" }),
      await sign(claims, new TextEncoder().encode("x".repeat(32))),
      await sign({ ...claims, exp: START_MS / 1000 - 1 }),
      await sign({ ...claims, aud: "other" }),
      new UnsecuredJWT(claims).encode(),
      "nonsense",
    ];
    expect(await inTurn(7, (index) => as(tokens[index]))).toEqual([
      "200 49/50",
      "200 48/50",
      ...[8, 7, 6, 5, 4].map((left) => `200 ${left}/9`),
    ]);
  });

  test("a key set is cached, and fetched again for a new key, but not for each", async () => {
    const [old, rotated] = await atOnce(2, () => generateKeyPair("ES256"));
    const keys = [{ ...(await exportJWK(old.publicKey)), kid: "old" }];
    const provider = await startOrigin((_request, response) => response.end(JSON.stringify({ keys })));
    const world = await startWorld({
      rules: tiered("jwt:sub"),
      settings: { jwt: { jwks: provider.url, issuer: "*", audience: "*", planClaim: "plan" } },
    });
    const as = async ({ privateKey }, kid) =>
      bearer(world)(await sign({ sub: "a", plan: "pro" }, privateKey, { alg: "ES256", kid }));
    expect([await as(old, "old"), await as(rotated, "old"), await as(rotated, "new")]).toEqual([
      "200 49/50",
      "200 1/2",
      "200 0/2",
    ]);
    keys.push({ ...(await exportJWK(rotated.publicKey)), kid: "new" });
    await world.at(30);
    expect([await as(rotated, "new"), provider.received.length]).toEqual(["200 48/50", 2]);
  });

  test("a secret that is not set is named", async () => {
    const world = await startWorld({
      rules: tiered("jwt:sub"),
      settings: { jwt: { secret: "JWT_SECRET", planClaim: "plan" } },
    });
    expect((await world.send()).text).toContain("wrangler secret put JWT_SECRET");
  });
});

test("an override may name its key by hash, and a caller may name a plan", async () => {
  const rules = [
    { name: "keys", key: "header:x-api-key", limit: 2, window: "1m", overrides: { [sha256("k")]: 7 } },
    ...tiered("caller", { algorithm: "token-bucket", burst: 4 }),
  ];
  const world = await startWorld({ rules });
  expect(balance(await world.send("/", { headers: { "x-api-key": "k" } }))).toBe("200 6/7");
  const limits = await inTurn(
    3,
    async (index) =>
      (await world.call("limit", { rule: "r", key: "k", plan: ["pro", "top", "constructor"][index] })).limit,
  );
  expect(limits).toEqual([100, null, 4]);
});
