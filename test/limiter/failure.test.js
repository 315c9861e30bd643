import { describe, expect, test } from "vitest";
import { callerRule, startIsolate, watchedStore } from "../support/isolate.js";
import { atOnce, inTurn } from "../support/time.js";
import { advance, settled, sleep, useFakeClock } from "./clock.js";

useFakeClock();

const broken = () => Promise.reject(new Error("Broken"));
const overloaded = () => Promise.reject(Object.assign(new Error("Overloaded"), { overloaded: true }));
const admitted = (outcomes) => outcomes.filter(({ success }) => success).length;

describe("onStoreError", () => {
  test.each([
    ["allow", { success: true }],
    ["local", { success: false, reason: "store-overloaded" }],
    ["deny", { success: false, reason: "store-unavailable", retryAfterMs: 5000 }],
  ])("%s answers at the deadline, and the call is not sent again", async (onStoreError, expected) => {
    const isolate = startIsolate([callerRule({ onStoreError })]);
    isolate.store.intercept = () => new Promise(() => {});
    const startedAtMs = Date.now();
    expect(await settled(isolate.charge())).toMatchObject({ ...expected, degraded: true });
    expect(Date.now() - startedAtMs).toBe(1000);
    await advance(60_000);
    expect(isolate.store.calls).toHaveLength(1);
  });

  test.each([
    [0.5, 0, 5],
    [0.2, 0, 2],
    [0.5, 8, 2],
    [1, 3, 7],
  ])(
    "local, with a share of %d and %i of 10 known to be spent, admits %i",
    async (localShare, spent, expected) => {
      const isolate = startIsolate([callerRule()], { localShare });
      await isolate.charge({ cost: spent });
      isolate.store.intercept = broken;
      expect(admitted(await inTurn(20, () => isolate.charge()))).toBe(expected);
    },
  );

  test("an old balance has faded by the time local starts from it", async () => {
    const isolate = startIsolate([callerRule({ limit: 100, window: "1h" })]);
    await isolate.charge({ cost: 100 });
    await advance(119 * 60_000);
    isolate.store.intercept = broken;
    expect(admitted(await inTurn(100, () => isolate.charge()))).toBe(49);
  });

  test("local gives a bucket its share of the burst and of the rate", async () => {
    const isolate = startIsolate([
      callerRule({ algorithm: "token-bucket", limit: 4, window: "100ms", burst: 20 }),
    ]);
    isolate.store.intercept = broken;
    expect(admitted(await inTurn(30, () => isolate.charge()))).toBe(10);
    await advance(100);
    expect(admitted(await inTurn(30, () => isolate.charge()))).toBe(2);
  });

  test("local admits one request that costs more than the share", async () => {
    const isolate = startIsolate([callerRule()]);
    isolate.store.intercept = broken;
    expect(admitted(await inTurn(3, () => isolate.charge({ cost: 8 })))).toBe(1);
  });

  test.each(["allow", "local"])(
    "under %s, a key last seen refused stays so until its time",
    async (onStoreError) => {
      const isolate = startIsolate([callerRule({ onStoreError, algorithm: "sliding-log", limit: 1 })]);
      await inTurn(2, () => isolate.charge());
      isolate.store.intercept = broken;
      await advance(30_000);
      expect(await isolate.charge()).toMatchObject({ success: false, degraded: true, retryAfterMs: 30_000 });
      await advance(30_000);
      expect((await isolate.charge()).success).toBe(true);
    },
  );

  test("a cost that can never pass does not pass now", async () => {
    const isolate = startIsolate([callerRule({ onStoreError: "allow" })]);
    isolate.store.intercept = broken;
    expect((await isolate.charge({ cost: 11 })).reason).toBe("cost-exceeds-limit");
  });

  test("a shadow rule refuses nothing, even with deny", async () => {
    const isolate = startIsolate([callerRule({ onStoreError: "deny", shadow: true })]);
    isolate.store.intercept = broken;
    expect(await isolate.charge()).toMatchObject({ success: true, degraded: true });
  });

  test("a refusal by deny spends no local count, in its group or an earlier one", async () => {
    const denying = { onStoreError: "deny" };
    const rules = [
      callerRule(),
      callerRule({ name: "same", ...denying }),
      callerRule({ name: "site", key: "global", ...denying }),
    ];
    const isolate = startIsolate(rules);
    isolate.store.intercept = broken;
    await inTurn(10, (index) => isolate.charge({}, { rule: index % 2 ? "same" : "site" }));
    expect(admitted(await inTurn(10, () => isolate.charge()))).toBe(5);
  });

  test("a reset that the store did not confirm throws", async () => {
    const isolate = startIsolate([callerRule()]);
    isolate.store.intercept = broken;
    await expect(isolate.reset()).rejects.toThrow("The reset was not confirmed. Broken");
  });
});

describe("the breaker", () => {
  test("opens after three failures, probes once for each pause, and closes on an answer", async () => {
    const isolate = startIsolate([callerRule({ onStoreError: "allow" })]);
    isolate.store.intercept = broken;
    await inTurn(50, () => isolate.charge());
    expect(isolate.store.calls).toHaveLength(3);
    await advance(1250);
    await inTurn(50, () => isolate.charge());
    expect(isolate.store.calls).toHaveLength(4);
    isolate.store.intercept = (run) => run();
    await advance(2500);
    expect((await inTurn(2, () => isolate.charge())).map(({ degraded }) => degraded)).toEqual([false, false]);
  });

  test("leaves other shards alone", async () => {
    const isolate = startIsolate([callerRule({ placement: "dedicated" })]);
    const failing = `any/any/${isolate.read({ key: "a" }).subject}`;
    isolate.store.intercept = (run, shard) => (shard === failing ? broken() : run());
    await inTurn(5, () => isolate.charge({ key: "a" }));
    expect((await isolate.charge({ key: "b" })).degraded).toBe(false);
  });

  test("a thousand degraded decisions make two log lines", async () => {
    const isolate = startIsolate([callerRule({ onStoreError: "allow" })]);
    isolate.store.intercept = broken;
    await inTurn(1000, () => isolate.charge());
    await advance(5000);
    expect(isolate.logs).toEqual(
      [1, 999].map((count) => ({ event: "degraded", rule: "r", detail: "Broken", count })),
    );
  });
});

describe("an overloaded shard", () => {
  const key = "192.0.2.1";
  const silent = () => new Promise(() => {});
  const charge = (isolate) => settled(isolate.charge({ key }));

  test("is tried again within the deadline, and charges once", async () => {
    const isolate = startIsolate([callerRule()]);
    isolate.store.intercept = (run) => (isolate.store.calls.length < 4 ? overloaded() : run());
    expect(await charge(isolate)).toMatchObject({ success: true, degraded: false, remaining: 9 });
    expect(isolate.store.calls).toHaveLength(4);
  });

  test.each([
    ["an API key", { limit: 1000 }],
    ["a small address limit", { key: "ip", limit: 31 }],
    ["an address's quota", { key: "ip", limit: 1000, window: "1d" }],
    ["an address limit that is stated to be exact", { key: "ip", limit: 1000, consistency: "exact" }],
    ["a site-wide limit", { key: "global", limit: 1000 }],
  ])("admits nothing uncounted under %s, and says so by the deadline", async (_name, fields) => {
    const isolate = startIsolate([callerRule(fields)]);
    isolate.store.intercept = overloaded;
    const startedAtMs = Date.now();
    expect(await charge(isolate)).toMatchObject({
      success: false,
      reason: "store-overloaded",
      degraded: true,
    });
    expect(Date.now() - startedAtMs).toBeLessThanOrEqual(1000);
  });

  test.each([
    [{ key: "ip", limit: 32 }, 16],
    [{ onStoreError: "allow" }, 20],
  ])("under %j admits %i of 20", async (fields, expected) => {
    const isolate = startIsolate([callerRule(fields)]);
    isolate.store.intercept = overloaded;
    expect(admitted(await inTurn(20, () => charge(isolate)))).toBe(expected);
  });

  test.each([
    ["gives no answer", silent],
    [
      "keeps losing the connection",
      () => sleep(1000).then(() => Promise.reject(Object.assign(new Error("Lost"), { retryable: true }))),
    ],
  ])("is down once it %s for 10 s", async (_name, intercept) => {
    const isolate = startIsolate([callerRule()]);
    isolate.store.intercept = intercept;
    const startedAtMs = Date.now();
    while (!(await charge(isolate)).success && Date.now() - startedAtMs < 20_000) await advance(100);
    expect(Date.now() - startedAtMs).toSatisfy((ms) => ms >= 10_000 && ms < 14_000);
  });

  test.each([
    ["says so", () => sleep(5000).then(overloaded)],
    ["answers", (run) => sleep(5000).then(run)],
  ])("is never taken for down while it %s after the deadline", async (_name, intercept) => {
    const isolate = startIsolate([callerRule({ limit: 1000 })]);
    isolate.store.intercept = intercept;
    expect(admitted(await inTurn(60, () => charge(isolate).finally(() => advance(500))))).toBe(0);
  });

  test("is no way past a limit through many isolates", async () => {
    const store = watchedStore();
    store.intercept = (run) => (store.calls.length > 150 ? overloaded() : run());
    const isolates = Array.from({ length: 300 }, () => startIsolate([callerRule({ limit: 100 })], { store }));
    const waves = await inTurn(10, () => settled(atOnce(300, (index) => isolates[index].charge())));
    expect(admitted(waves.flat())).toBe(100);
  });
});

test.each(["allow", "local", "deny"])(
  "a cost that a priority's share rules out is refused under %s, and other rules are not skipped",
  async (onStoreError) => {
    const priorities = [{ match: { path: "/vip" }, keep: "50%" }];
    const isolate = startIsolate([
      callerRule({ priorities, onStoreError }),
      callerRule({ name: "other", onStoreError: "deny" }),
    ]);
    isolate.store.intercept = broken;
    expect(await isolate.charge({ cost: 6 }, { rule: "other" })).toMatchObject({
      success: false,
      reason: "cost-exceeds-limit",
    });
  },
);
