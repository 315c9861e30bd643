import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { algorithms } from "../../src/algorithms/index.ts";
import { childFor, childrenOf, legacyShardOf } from "../../src/stores/placement.ts";
import { meterOf } from "../support/counter.js";
import { inTurn, START_MS } from "../support/time.js";
import { startMemory, startObject } from "./stores.js";

const charge = (subject, fields, kind = "charge") => ({
  kind,
  subject,
  items: [{ meter: meterOf(fields), cost: 1 }],
});
const chargeMany = (first, count, fields) =>
  Array.from({ length: count }, (_, index) => charge(`k${((first + index) * 7919) % 1_000_003}`, fields));

async function usageOf(object, action) {
  const before = await object.control("usage");
  await action();
  const after = await object.control("usage");
  return Object.fromEntries(Object.keys(after).map((name) => [name, after[name] - before[name]]));
}

/** Lets time pass, running alarms as they fall due. */
async function pass(object, fromSecond, toSecond, stepSeconds) {
  for (let second = fromSecond; second <= toSecond; second += stepSeconds) {
    await object.at(second);
    await object.control("runDueAlarms");
  }
}

describe("durability", () => {
  test("eviction gives nothing back", async () => {
    const object = await startObject();
    await object.execute([charge("a", { limit: 1 })]);
    await object.control("evict");
    await object.at(20);
    expect((await object.execute([charge("a", { limit: 1 })]))[0][0].waitMs).toBe(100_000);
  });

  test("counts expire without the alarm", async () => {
    const object = await startObject();
    await object.execute([charge("a", { limit: 1 })]);
    await object.at(180);
    expect((await object.execute([charge("a", { limit: 1 })]))[0][0].waitMs).toBe(0);
  });

  test("agrees with memory through batches of all sizes, journal turns, evictions and sweeps", async () => {
    const [object, memory] = [await startObject(), startMemory()];
    const step = fc.record({
      keys: fc.oneof(
        fc.array(fc.nat(30), { minLength: 1, maxLength: 3 }),
        fc.array(fc.nat(4000), { minLength: 100, maxLength: 250 }),
      ),
      kind: fc.constantFrom("charge", "charge", "charge", "charge", "reset"),
      event: fc.nat(59),
    });
    // A long id fills the journal's generations sooner.
    const fields = (key) => ({ id: "m".repeat(300), limit: 50, windowMs: key % 2 ? 10_000 : 3_600_000 });
    let second = 0;
    for (const { keys, kind, event } of await fc.sample(step, { numRuns: 400, unbiased: true })) {
      second += 1;
      await Promise.all([object.at(second), memory.at(second)]);
      if (event < 5) await object.control("evict");
      if (event === 5) await object.control("runDueAlarms");
      const operations = keys.map((key) => charge(`k${key}`, fields(key), kind));
      expect(await object.execute(operations)).toEqual(await memory.execute(operations));
    }
  });

  test("opens what format 1 stored", async () => {
    const object = await startObject();
    const line = (key, state) =>
      `${key}\t${START_MS + 120_000}\t${JSON.stringify({ atMs: START_MS, ...state })}\n`;
    await object.control("restore", "shard", 1, [
      [
        "CREATE TABLE pages (last_key TEXT PRIMARY KEY, first_expiry_ms INTEGER NOT NULL, lines TEXT NOT NULL)",
      ],
      ["CREATE TABLE journal (slot INTEGER PRIMARY KEY, generation INTEGER NOT NULL, lines TEXT NOT NULL)"],
      ["INSERT INTO pages VALUES (char(127), 0, ?)", line("a m", { previous: 1, current: 2 })],
      ["INSERT INTO journal VALUES (0, 0, ?)", line("b m", { used: 4, entries: [[START_MS, 4]] })],
    ]);
    const results = await object.execute([charge("a"), charge("b", { algorithm: "sliding-log" })]);
    expect(results.map(([{ remaining }]) => remaining)).toEqual([6, 5]);
  });

  test("refuses a storage format or a message from a later release", async () => {
    const object = await startObject();
    await expect(object.control("send", "other", "[3,[],[]]")).rejects.toThrow(
      "protocols 1 and 2, and was called with 3",
    );
    await object.control("restore", "shard", 2, []);
    await expect(object.execute([charge("a")])).rejects.toThrow("storage format 2; this release reads 1");
  });
});

describe("cost", () => {
  test("a batch writes one row, and a refusal or a read none", async () => {
    const object = await startObject();
    await object.execute([charge("a", { limit: 1 })]);
    const rows = async (operations) => (await usageOf(object, () => object.execute(operations))).rowsWritten;
    expect(await rows([charge("b")])).toBe(1);
    expect(await rows(Array(8).fill(charge("b")))).toBe(1);
    expect(await rows(chargeMany(0, 64))).toBe(1);
    expect(await rows([charge("a", { limit: 1 }), charge("c", {}, "peek")])).toBe(0);
    expect((await object.control("usage")).alarmsSet).toBe(1);
  });

  test("many keys cost well under a row each, and waking reads few of them", async () => {
    const object = await startObject();
    const usage = await usageOf(object, () =>
      inTurn(240, (batch) => object.execute(chargeMany(batch * 250, 250))),
    );
    expect(usage.rowsWritten).toBeLessThan(60_000 / 5);
    await object.control("evict");
    const waking = await usageOf(object, async () => {
      expect((await object.execute(chargeMany(0, 1)))[0][0].remaining).toBe(8);
    });
    // Two journal generations, whatever the number of keys: about 100 rows of 250 each.
    expect(waking.rowsRead).toBeLessThan(400);
  });

  test.each([1, 60])(
    "a key that is busy for 100 windows of %i s costs at most 10 alarms",
    async (seconds) => {
      const object = await startObject();
      for (let window = 0; window < 100; window++) {
        await pass(object, window * seconds, window * seconds, 1);
        await object.execute([charge("a", { windowMs: seconds * 1000 })]);
      }
      const { alarmsSet, alarmsRun } = await object.control("usage");
      expect(alarmsSet).toBeLessThanOrEqual(10);
      expect(alarmsRun).toBeGreaterThan(0);
    },
  );
});

describe("clean-up", () => {
  test.each([1, 20_000])("after %i keys and then silence, nothing is stored", async (keys) => {
    const object = await startObject();
    for (let first = 0; first < keys; first += 250)
      await object.execute(chargeMany(first, Math.min(keys, 250)));
    await object.control("evict");
    await pass(object, 719, 730, 1);
    expect(await object.control("dump")).toEqual([{ name: "shard", alarm: null }]);
    expect((await object.execute([charge("a")]))[0][0].remaining).toBe(9);
  });

  test("every algorithm's state, and a ticket never settled, go away", async () => {
    const object = await startObject();
    const operations = Object.keys(algorithms).map((algorithm) =>
      charge(algorithm, { algorithm, warmupMs: 9000 }),
    );
    for (const operation of operations) await object.execute([{ ...operation, ticket: { id: "t" } }]);
    await pass(object, 0, 4800, 600);
    expect(await object.control("dump")).toEqual([{ name: "shard", alarm: null }]);
  });

  test("a long-lived key keeps itself alone", async () => {
    const object = await startObject();
    await object.execute([charge("lasting", { windowMs: 86_400_000 })]);
    await object.execute(chargeMany(0, 200, { windowMs: 1000 }));
    await pass(object, 12, 14, 1);
    const [{ pages, journal }] = await object.control("dump");
    expect(journal).toEqual([]);
    expect(pages.map(({ lines }) => lines).join("")).toMatch(/^lasting m\t[^\n]+\n$/);
  });

  test("reading an unused object stores nothing", async () => {
    const object = await startObject();
    await object.execute([charge("a", {}, "peek")]);
    expect(await object.control("dump")).toEqual([{ name: "shard", alarm: null }]);
  });
});

describe("placement", () => {
  const subjects = Array.from({ length: 8000 }, (_, index) => `ip:10.0.${index >> 8}.${index & 255}`);

  test("keys spread evenly over an object's children, and again over a child's", () => {
    let [parent, held] = ["any/any/#keys", subjects];
    for (const tolerance of [0.1, 0.3]) {
      const children = Map.groupBy(held, (subject) => childFor(subject, parent, 8));
      expect([...children.keys()].sort()).toEqual(childrenOf(parent, 8));
      for (const { length } of children.values())
        expect(Math.abs((8 * length) / held.length - 1)).toBeLessThan(tolerance);
      [[parent, held]] = children;
    }
  });

  test("stored keys stay where they are", () => {
    const some = ["global", ...subjects.slice(0, 7)];
    expect(some.map((subject) => legacyShardOf(subject, { kind: "shared", shards: 64 }))).toEqual(
      [15, 40, 2, 18, 19, 51, 29, 54].map((index) => `any/any/${index}`),
    );
    expect(some.map((subject) => childFor(subject, "any/any/#keys", 8)).join(" ")).toMatchInlineSnapshot(
      `"any/any/#keys.7of8 any/any/#keys.1of8 any/any/#keys.2of8 any/any/#keys.2of8 any/any/#keys.5of8 any/any/#keys.6of8 any/any/#keys.2of8 any/any/#keys.5of8"`,
    );
  });
});
