import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { atOnce, countOf, inTurn } from "../support/time.js";
import { open, startWorld } from "../support/world.js";

const rule = (fields) => ({ name: "r", limit: 2, window: "1m", ...fields });

describe("refusals", () => {
  test("a refusal says what was violated and when to retry, and the origin never sees it", async () => {
    const world = await startWorld({
      rules: [
        rule({ name: 'per "ip"', algorithm: "sliding-window", limit: 10 }),
        rule({ name: "wide", limit: 99 }),
      ],
    });
    const first = await world.send();
    expect(first.headers).toMatchObject({
      "x-ratelimit-limit": "10",
      "x-ratelimit-remaining": "9",
      "x-ratelimit-reset": "120",
      "ratelimit-policy": '"per \\"ip\\"";q=10;w=60, "wide";q=99;w=60',
      ratelimit: '"per \\"ip\\"";r=9;t=120, "wide";r=98;t=120',
    });
    expect(first.headers["retry-after"]).toBeUndefined();
    await inTurn(9, () => world.send());
    await world.at(30.5);
    const refusal = await world.send();
    expect(refusal.status).toBe(429);
    expect(refusal.headers).toMatchObject({
      "retry-after": "36",
      "x-ratelimit-retry-after": "36",
      "x-ratelimit-remaining": "0",
      "cache-control": "no-store",
      "content-type": "application/problem+json",
    });
    expect(JSON.parse(refusal.text)).toMatchObject({ status: 429, "violated-policies": ['per "ip"'] });
    await world.at(30.5 + 35);
    expect(await world.status()).toBe(429);
    expect(world.origin.received).toHaveLength(10);
    await world.at(30.5 + 36);
    expect(await world.status()).toBe(200);
  });

  test("a cost that can never pass has a reason and no retry time", async () => {
    const world = await startWorld({ rules: [rule({ cost: 1_000_000 })] });
    const { status, headers, text } = await world.send();
    expect([status, headers["retry-after"], JSON.parse(text).reason]).toEqual([
      429,
      undefined,
      "cost-exceeds-limit",
    ]);
  });

  test("a setting picks the header families, and shadow rules show in none", async () => {
    const rules = [rule({ limit: 1 }), rule({ name: "trial", limit: 1, shadow: true })];
    const world = await startWorld({ rules, settings: { headers: ["ietf"] } });
    const [, { headers }] = await inTurn(2, () => world.send());
    expect(
      Object.keys(headers)
        .filter((name) => /ratelimit|retry/.test(name))
        .sort(),
    ).toEqual(["ratelimit", "ratelimit-policy", "retry-after"]);
    expect(headers["ratelimit-policy"]).toBe('"r";q=1;w=60');
  });

  test("invalid RULES let nothing through, and say why", async () => {
    const world = await startWorld({
      vars: { RULES: "rules:\n  - name: a\n    limit: 1\n    window: 60\n" },
    });
    const { status, text } = await world.send();
    expect([status, JSON.parse(text).detail]).toEqual([
      500,
      expect.stringMatching(/^RULES:4: .*needs a unit/),
    ]);
    expect(world.origin.received).toEqual([]);
  });

  test("but do not show visitors a mistaken value", async () => {
    const world = await startWorld({
      rules: [],
      settings: { identify: { from: "header:a", service: "https://u:hunter2@a.test" } },
    });
    expect((await world.send()).text).toMatch(
      /identify.service must be the name of a service binding, or a URL"/,
    );
  });
});

describe("clients", () => {
  test("neither a neighbouring IPv6 address nor X-Forwarded-For is a fresh counter", async () => {
    const world = await startWorld({ rules: [rule()] });
    const statuses = await inTurn(3, (index) =>
      world.status("/", {
        ip: `2001:db8:1:2::${index + 1}`,
        headers: { "x-forwarded-for": `198.51.100.${index}` },
      }),
    );
    expect(statuses).toEqual([200, 200, 429]);
    expect(await world.status("/", { ip: "2001:db8:1:100::1" })).toBe(200);
  });

  test("respelling a path is no way past its rule", async () => {
    const world = await startWorld({ rules: [rule({ limit: 1, match: { path: "/login" } })] });
    const paths = ["/login", "//login", "/login/", "/%6cogin", "/x/../login", "/other"];
    expect(await inTurn(6, (index) => world.status(paths[index]))).toEqual([200, 429, 429, 429, 429, 200]);
  });

  test("requests with no address share a counter, and that is logged", async () => {
    const world = await startWorld({ rules: [rule({ key: "header:x-api-key" })] });
    expect(await inTurn(3, () => world.status("/", { ip: null }))).toEqual([200, 200, 429]);
    await vi.waitFor(() => expect(world.events()).toMatchObject([{ event: "no-client-address" }]));
  });

  test("a secret key is not stored, logged or used as a name", async () => {
    const world = await startWorld({ rules: [rule({ key: "header:x-api-key" })] });
    const send = () => world.send("/", { headers: { "x-api-key": "hunter2" } });
    await send();
    await world.control("setFault", "error");
    await send();
    await vi.waitFor(() => expect(world.events()).toHaveLength(1));
    const everything = JSON.stringify([await world.control("dump"), world.logs]);
    expect(everything).toContain("sliding-window");
    expect(everything).not.toContain("hunter2");
  });

  test("preflights have a limit of their own, and a script can read a refusal", async () => {
    const world = await startWorld({ rules: [rule()], settings: { preflightsPerMinute: 3 } });
    const origin = "https://app.example.com";
    const preflight = () =>
      world.status("/", { method: "OPTIONS", headers: { origin, "access-control-request-method": "GET" } });
    const pairs = await inTurn(3, async () => [
      await preflight(),
      await world.send("/", { headers: { origin } }),
    ]);
    expect(pairs.flatMap(([before, { status }]) => [before, status])).toEqual([200, 200, 200, 200, 200, 429]);
    expect(pairs[2][1].headers).toMatchObject({
      "access-control-allow-origin": origin,
      "access-control-expose-headers": expect.stringContaining("Retry-After"),
    });
    expect(await preflight()).toBe(429);
    expect(await world.status("/", { method: "OPTIONS" })).toBe(429);
  });

  test("the shipped rules pass five loads of a page with 60 assets, and stop the sixth login", async () => {
    const world = await startWorld();
    const asset = (index) => `/files/${index}.${["css", "js", "png", "woff2"][index % 4]}?v=3`;
    const loads = await inTurn(5, () => atOnce(61, (index) => world.status(index ? asset(index) : "/")));
    expect(countOf(loads.flat(), 200)).toBe(305);
    expect(await inTurn(6, () => world.status("/login", { method: "POST" }))).toEqual([
      200, 200, 200, 200, 200, 429,
    ]);
  });
});

describe("several isolates", () => {
  test.each(["sliding-window", "sliding-log"])("%s admits exactly 20 of 200 at once", async (algorithm) => {
    const world = await startWorld({ rules: [rule({ limit: 20, algorithm })], isolates: 4 });
    const statuses = await atOnce(200, (isolate) => world.status("/", { isolate }));
    expect([countOf(statuses, 200), countOf(statuses, 429), world.origin.received.length]).toEqual([
      20, 180, 20,
    ]);
  });

  test.each([
    ["in turn", inTurn],
    ["at once", atOnce],
  ])("one blocked client does not drain the site's limit, %s", async (_name, run) => {
    const rules = [rule({ name: "site", key: "global", limit: 10 }), rule({ name: "user", limit: 5 })];
    const world = await startWorld({ rules, isolates: 3 });
    const statuses = await run(13, (index) =>
      world.status("/", { isolate: index, ip: `192.0.2.${index < 8 ? 1 : 2}` }),
    );
    expect([countOf(statuses.slice(0, 8), 200), countOf(statuses.slice(8), 200)]).toEqual([5, 5]);
  });

  test("a restart of the runtime gives nothing back", async () => {
    const persist = mkdtempSync(join(tmpdir(), "edgelimit-"));
    onTestFinished(() => rmSync(persist, { recursive: true }));
    const before = await startWorld({ rules: [rule()], persist });
    await before.send();
    await before.stop();
    const after = await startWorld({ rules: [rule()], persist });
    expect(await inTurn(2, () => after.status())).toEqual([200, 429]);
  });
});

describe("a troubled store", () => {
  test("a flood costs one call more than its admissions, and no rows", async () => {
    const world = await startWorld({ rules: [rule({ limit: 10 })] });
    await inTurn(10, () => world.send());
    const before = await world.control("usage");
    expect(countOf(await inTurn(300, () => world.status()), 429)).toBe(300);
    expect(await world.control("usage")).toMatchObject({ calls: 11, rowsWritten: before.rowsWritten });
  });

  test("a lost reply is charged once", async () => {
    const world = await startWorld({ rules: [rule({ limit: 10 })] });
    await world.control("setFault", "lose-reply");
    expect(await world.status()).toBe(503);
    await world.control("setFault", null);
    expect((await world.send()).headers["x-ratelimit-remaining"]).toBe("8");
  });

  test("when it never answers, each rule's policy does", async () => {
    const rules = ["allow", "deny", "local"].map((name) =>
      rule({ name, onStoreError: name, match: { path: `/${name}` } }),
    );
    const world = await startWorld({ rules, settings: { storeTimeout: "50ms" } });
    await world.control("setFault", "hold");
    const paths = ["/allow", "/allow", "/deny", "/local", "/local"];
    expect(await inTurn(5, (index) => world.status(paths[index]))).toEqual([200, 200, 503, 503, 503]);
    await world.at(11);
    expect(await inTurn(2, () => world.status("/local"))).toEqual([200, 429]);
    await vi.waitFor(() =>
      expect([...new Set(world.events().map(({ rule }) => rule))]).toEqual(["allow", "deny", "local"]),
    );
  });

  test("when it is overloaded, a small limit admits nothing uncounted", async () => {
    const world = await startWorld({ rules: [rule({ limit: 5 })] });
    await world.control("setFault", "overloaded");
    expect(JSON.parse((await world.send()).text)).toMatchObject({ status: 503, reason: "store-overloaded" });
  });

  test("clients that disconnect strand nobody in their batches", async () => {
    const world = await startWorld({
      rules: [rule({ limit: 1000, onStoreError: "deny", consistency: "exact" })],
    });
    await world.control("setFault", "hold");
    // Whichever request a batch belongs to, it is very likely one of those that leave.
    const leaving = [];
    const staying = await atOnce(8, () => {
      for (let index = 0; index < 7; index++)
        leaving.push(
          open(world.urls[0])
            .on("error", () => {})
            .end(),
        );
      return { status: world.status() };
    });
    await vi.waitFor(async () => expect(await world.control("heldOperations")).toBe(64), 10_000);
    expect((await world.control("usage")).calls).toBeLessThan(64);
    for (const { socket } of leaving) socket.resetAndDestroy();
    await world.control("releaseCalls");
    expect(await Promise.all(staying.map(({ status }) => status))).toEqual(Array(8).fill(200));
  });
});
