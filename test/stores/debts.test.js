import { describe, expect, test } from "vitest";
import { LONGEST_WAIT_MS } from "../../src/algorithms/algorithm.ts";
import { JOURNAL_SCHEMA } from "../../src/stores/durable-object/journal.ts";
import { PAGES_SCHEMA } from "../../src/stores/durable-object/pages.ts";
import { meterOf } from "../support/counter.js";
import { atSecond, START_MS } from "../support/time.js";
import { STORES, startObject } from "./stores.js";

const DAY_MS = 86_400_000;

const operation = (kind, meter, cost, id) => ({
  kind,
  subject: "s",
  items: [{ meter, cost }],
  ticket: id && { id, idempotent: false },
});

/** Opens `count` reservations, and then settles each at `cost`. */
function overruns(meter, count, cost) {
  const ids = Array.from({ length: count }, (_, index) => `${meter.id}-${index}`);
  return [
    ...ids.map((id) => operation("charge", meter, 0, id)),
    ...ids.map((id) => operation("settle", meter, cost, id)),
  ];
}

const readingOf = async (store, ...args) => (await store.execute([operation(...args)]))[0][0];

describe.each(STORES)("$name", ({ start, algorithms }) => {
  test("a huge debt stands, and every reading is a plain integer", async () => {
    const store = await start();
    const policies = [
      ...algorithms.filter((name) => name !== "concurrency").map((algorithm) => ({ algorithm })),
      { keepsTimes: true },
      { algorithm: "token-bucket", warmupMs: DAY_MS },
    ];
    const meters = policies
      .flatMap((policy) => [60_000, DAY_MS, 366 * DAY_MS].map((windowMs) => ({ ...policy, windowMs })))
      .flatMap((policy) => (policy.keepsTimes ? [1, 7] : [1, 7, 1e14]).map((limit) => ({ ...policy, limit })))
      .map((policy, index) => meterOf({ ...policy, id: `m${index}` }));
    const readings = [];
    for (const meter of meters) readings.push(...(await store.execute(overruns(meter, 3, 1e14 + 1))).flat());
    await store.at(30);
    for (const meter of meters) {
      const reading = await readingOf(store, "charge", meter, 1);
      expect([meter, reading.remaining, reading.waitMs > 0]).toEqual([meter, 0, true]);
      if (meter.algorithm.endsWith("bucket") && meter.limit < 1e14)
        expect(reading).toMatchObject({ waitMs: LONGEST_WAIT_MS, resetMs: LONGEST_WAIT_MS });
      readings.push(reading);
    }
    const numbers = readings.flatMap((r) => [r.remaining, r.resetMs, r.waitMs, r.stamp, r.delayMs]);
    expect(numbers.filter((number) => !Number.isSafeInteger(number))).toEqual([]);
  });

  test.each([{ algorithm: "sliding-log" }, { keepsTimes: true }])(
    "%o counts exactly again once debts beyond 2^53 have expired",
    async (policy) => {
      const store = await start();
      const meter = meterOf(policy);
      await store.at(59);
      await store.execute(overruns(meter, 100, 1e14 + 1));
      for (const second of [61, 62, 63]) {
        await store.at(second);
        await readingOf(store, "report", meter, 1);
      }
      expect((await readingOf(store, "peek", meter, 8)).waitMs).toBe(58_000);
      await store.at(119);
      expect((await readingOf(store, "peek", meter, 1)).remaining).toBe(7);
    },
  );
});

describe("in a Durable Object", () => {
  const meter = meterOf({ algorithm: "leaky-bucket", limit: 1, windowMs: DAY_MS });

  test("a debt outlasts sweeps and evictions, and its alarm is a valid time", async () => {
    const object = await startObject();
    await object.execute(overruns(meter, 1, 1e14));
    await object.at(86_400);
    await object.control("runDueAlarms");
    await object.control("evict");
    expect((await readingOf(object, "charge", meter, 1)).waitMs).toBe(LONGEST_WAIT_MS);
    const [{ alarm }] = await object.control("dump");
    expect(alarm).toBeGreaterThanOrEqual(START_MS + LONGEST_WAIT_MS);
    expect(alarm).toBeLessThanOrEqual(atSecond(86_400) + LONGEST_WAIT_MS);
  });

  test.each([
    ["INSERT INTO journal VALUES (0, 0, ?)", "6e+21"],
    ["INSERT INTO pages VALUES (char(127), 8, ?)", "8.64e+21"],
    ["INSERT INTO pages VALUES (char(127), 6e18, ?)", "6000000000000000000"],
  ])("a stored debt stands after %s with an expiry of %s", async (statement, expiry) => {
    const object = await startObject();
    const line = `s m\t${expiry}\t${JSON.stringify({ atMs: START_MS, backlog: Number(expiry) })}\n`;
    await object.control("restore", "shard", 1, [[PAGES_SCHEMA], [JOURNAL_SCHEMA], [statement, line]]);
    await readingOf(object, "charge", meterOf({ id: "other" }), 1);
    await object.at(3600);
    await object.control("runDueAlarms");
    expect((await readingOf(object, "charge", meter, 1)).waitMs).toBe(LONGEST_WAIT_MS);
    expect((await object.control("dump"))[0].alarm).toBe(atSecond(3600) + LONGEST_WAIT_MS);
  });

  test("a leaky bucket refunds a reservation whose stamp is capped", async () => {
    const object = await startObject();
    const deep = { ...meter, burst: 1e14 };
    expect((await readingOf(object, "charge", deep, 1e14, "t")).stamp).toBe(Number.MAX_SAFE_INTEGER);
    expect((await readingOf(object, "settle", deep, 0, "t")).remaining).toBe(1e14);
  });
});
