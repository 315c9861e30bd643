import { describe, expect, test } from "vitest";
import { elapsedMs, sleep } from "../../bench/simulation/clock.ts";
import { noViolations } from "../../bench/simulation/invocation.ts";
import { PRODUCTION } from "../../bench/simulation/platform.ts";
import { arrivals } from "../../bench/simulation/world.ts";
import { inOperatedWorld } from "../support/operated-simulation.js";
import { atOnce, inTurn } from "../support/time.js";

const rulesWith = (limit, more) => [{ name: "r", limit, window: "1d", consistency: "exact", ...more }];
const own = { rule: "r", key: "192.0.2.1" };
const SUBJECT = "ip:192.0.2.1";
const IDLE_MS = 30_000;

const storeCalls = (world) => world.counters.census().usage.calls;

/** Runs `script` on an isolate that has served another client, and has then been idle. */
const whenStale = (rules, script) =>
  inOperatedWorld({ rules, roundTripMs: 20 }, async (world) => {
    await world.send(0, "198.51.100.1");
    await sleep(IDLE_MS);
    await script(world);
    expect(world.violations).toEqual(noViolations());
  });

describe("a request on an idle isolate", () => {
  test("calls the store while the rules are fetched, once, and waits for both", () =>
    whenStale(rulesWith(5), async (world) => {
      world.control.platform = { ...world.control.platform, roundTripMs: 200 };
      const before = storeCalls(world);
      let answer;
      const sending = world.send().then((given) => {
        answer = given;
      });
      await sleep(100);
      expect([storeCalls(world) - before, answer]).toEqual([1, undefined]);
      await sending;
      expect([storeCalls(world) - before, answer.remaining]).toEqual([1, 4]);
    }));

  test.each([
    ["fixed-window", 3],
    ["sliding-window", 3],
    ["sliding-log", 3],
    ["token-bucket", 3],
    ["concurrency", 3, { window: undefined }],
  ])("is charged once under a lowered %s limit", (algorithm, limit, more) =>
    whenStale(rulesWith(5, { algorithm, ...more }), async (world) => {
      await world.push(rulesWith(limit, { algorithm, ...more }));
      const answers = await inTurn(4, () => world.send());
      expect(answers.map(({ success }) => success)).toEqual([true, true, true, false]);
    }),
  );

  test("is refunded under every rule, and under a reservation", () => {
    const rules = (limit) => [...rulesWith(limit), { name: "site", key: "global", limit: 9, window: "1d" }];
    return whenStale(rules(5), async (world) => {
      await world.push(rules(4));
      const { id } = await world.call(0, "reserve", [own, { rule: "site" }]);
      const left = () =>
        inTurn(2, async (index) => (await world.call(0, "peek", index ? { rule: "site" } : own)).remaining);
      expect(await left()).toEqual([3, 7]);
      await world.call(0, "settle", id, { r: 0, site: 0 });
      expect(await left()).toEqual([4, 8]);
    });
  });

  test("meets a new ban, which costs it nothing, and the ban's end", () =>
    whenStale(rulesWith(5), async (world) => {
      await world.ban("r", SUBJECT);
      expect((await world.send()).reason).toBe("banned");
      await sleep(IDLE_MS);
      await world.ban("r", SUBJECT, false);
      expect(await world.send()).toMatchObject({ success: true, remaining: 4 });
    }));

  test("spends no block past a ban", () =>
    whenStale(rulesWith(1_000, { consistency: "leased" }), async (world) => {
      await inTurn(20, () => world.send());
      await world.ban("r", SUBJECT);
      await sleep(9_000);
      expect((await world.send()).reason).toBe("banned");
    }));

  test("earns no ban and no refusal in the numbers from a limit that has been raised", () => {
    const ban = { after: 1, for: "1h" };
    return whenStale(rulesWith(1, { ban }), async (world) => {
      await world.send();
      await sleep(IDLE_MS);
      await world.push(rulesWith(5, { ban }));
      expect(await world.send()).toMatchObject({ success: true, remaining: 3 });
      await sleep(IDLE_MS);
      expect((await world.primary.report(600_000)).rules).toMatchObject([{ admitted: 3, refused: 0 }]);
    });
  });

  test("among many at once gets its share of a lowered limit, and no more", () =>
    whenStale(rulesWith(50), async (world) => {
      await world.push(rulesWith(5));
      const answers = await atOnce(30, () => world.send());
      expect(answers.filter(({ success }) => success)).toHaveLength(5);
    }));

  test("may name a rule that is new, but not one that is unknown", () =>
    whenStale(rulesWith(5), async (world) => {
      await world.push(rulesWith(5, { name: "new" }));
      expect((await world.call(0, "limit", { ...own, rule: "new" })).remaining).toBe(4);
      await sleep(IDLE_MS);
      await expect(world.call(0, "limit", own)).rejects.toThrow('Unknown rule "r"');
    }));

  test("does not refund what an earlier call paid under the same idempotency key", () =>
    whenStale(rulesWith(5), async (world) => {
      await world.call(0, "limit", { ...own, idempotencyKey: "a" });
      await sleep(IDLE_MS);
      await world.ban("r", SUBJECT);
      await world.call(0, "limit", { ...own, idempotencyKey: "a" });
      await world.ban("r", SUBJECT, false);
      await sleep(10_000);
      expect((await world.call(0, "peek", own)).remaining).toBe(4);
    }));

  test("waits a second for a silent control plane, and those after it do not", () =>
    whenStale(rulesWith(5), async (world) => {
      world.control.platform = { ...world.control.platform, outage: () => "silence" };
      const [first, second] = await inTurn(2, () => world.send());
      expect([first.tookMs, first.remaining, second.tookMs < 50, second.remaining]).toEqual([
        1_000,
        4,
        true,
        3,
      ]);
    }));
});

test("a request that has waited for room is not admitted past a ban made meanwhile", () =>
  inOperatedWorld({ rules: rulesWith(1, { window: "20s", wait: "30s" }), roundTripMs: 20 }, async (world) => {
    await world.send();
    const waiting = world.send();
    await sleep(1_000);
    await world.ban("r", SUBJECT);
    expect((await waiting).reason).toBe("banned");
  }));

test.each([1, 2, 3])("a ban holds on 200 isolates within 10 s (seed %i)", (seed) =>
  inOperatedWorld({ ...PRODUCTION, seed, isolates: 200, rules: rulesWith(1e6) }, async (world) => {
    let lastAdmittedAtMs = 0;
    const traffic = arrivals(35, 100, async () => {
      if ((await world.send(Math.floor(Math.random() * 200))).success) lastAdmittedAtMs = elapsedMs();
    });
    await sleep(15_000);
    await world.ban("r", SUBJECT);
    await traffic;
    expect(lastAdmittedAtMs).toBeGreaterThan(15_000);
    expect(lastAdmittedAtMs).toBeLessThanOrEqual(25_000);
  }),
);

test.each([500, 2_000, 6_900, 8_000])(
  "with a request every %i ms, only the first waits for the rules",
  (gapMs) =>
    // A limit of 0 needs no store, so any wait is for the rules.
    inOperatedWorld({ ...PRODUCTION, rules: rulesWith(0) }, async (world) => {
      const answers = await inTurn(40, () => sleep(gapMs).then(() => world.send()));
      expect(answers.slice(1).filter(({ tookMs }) => tookMs > 0)).toEqual([]);
    }),
);
