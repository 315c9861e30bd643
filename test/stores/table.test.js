import { afterAll, describe, expect, test } from "vitest";
import { seededRandom } from "../../bench/random.ts";
import { measureRows, startTables } from "../../bench/tables.ts";
import { expiryOf, keyOf, subjectOf, toLine } from "../../src/stores/durable-object/lines.ts";
import { START_MS } from "../support/time.js";
import formatOne from "./table-format-1.json";

const HOUR_MS = 3_600_000;
const MONTH_MS = 720 * HOUR_MS;
const END = "\x7f";

const tables = await startTables();
afterAll(tables.stop);
let objects = 0;

function open() {
  const call = tables.open(`table-${objects++}`);
  const table = (...args) => call("table", ...args);
  return {
    call,
    table,
    evict: () => expect(call("evict")).rejects.toThrow("Evicted"),
    admit: (load) => call("admit", { first: 0, batch: 250, lifeMs: MONTH_MS, nowMs: START_MS, ...load }),
    all: async (nowMs = START_MS) => (await table("scan", "", END, 1e9, nowMs)).lines,
    async rowsOf(action) {
      await call("rows");
      await action();
      return call("rows");
    },
  };
}

const lineOf = (key, lifeMs = HOUR_MS, state = { atMs: START_MS }) =>
  toLine(key, START_MS + lifeMs, JSON.stringify(state));
const batchOf = (count, lifeMs) =>
  Array.from({ length: count }, (_, index) => lineOf(`k${1e5 + index} m`, lifeMs));

describe("records", () => {
  test.each([
    { seed: 1, padding: 20 },
    { seed: 2, padding: 400 },
    { seed: 3, padding: 1_500 },
  ])(
    "agree with a Map through writes, evictions, sweeps, scans and imports: %o",
    async ({ seed, padding }) => {
      const { call, table, evict, all } = open();
      const random = seededRandom(seed);
      const below = (count) => Math.floor(random() * count);
      const pick = (...choices) => choices[below(choices.length)];
      const model = new Map();
      let nowMs = START_MS;
      const isLive = (line) => line && expiryOf(line) > nowMs;
      const subject = () => `s${below(pick(20, 1_500))}${pick("", "", "!")}`;
      const keysOf = (subjects) =>
        [...new Set(Array.from({ length: subjects }, subject))].flatMap((name) =>
          ["a", "a reset", "b"].slice(below(3)).map((id) => `${name} ${id}`),
        );
      const make = (key, lifeMs, atMs) =>
        toLine(key, nowMs + lifeMs, JSON.stringify({ atMs, text: "x".repeat(below(padding)) }));
      const atMsIn = (line) => Number(/"atMs":([\d.]+)/.exec(line)[1]);

      for (let step = 0; step < 300; step++) {
        nowMs += pick(1, 1, 500, 3_000, 3_000, below(10) ? 1 : 700_000);
        const keys = keysOf(pick(1, 1, 3, 8, 150));
        const found = await call("getAll", keys);
        expect(found.filter(isLive)).toEqual(keys.map((key) => model.get(key)).filter(isLive));
        const event = below(12);
        if (event === 0) {
          // An expired record may or may not still be here, so only a newer one is sure to replace it.
          const lines = keys
            .map((key) => make(key, HOUR_MS, isLive(model.get(key)) ? nowMs - below(2) * MONTH_MS : nowMs))
            .sort();
          await table("import", lines, nowMs);
          for (const line of lines) {
            const here = model.get(keyOf(line));
            if (!here || (atMsIn(line) - atMsIn(here) || expiryOf(line) - expiryOf(here)) > 0)
              model.set(keyOf(line), line);
          }
        } else {
          const lifeMs = pick(0, 2_000, 9_000, 120_000, HOUR_MS, HOUR_MS);
          const lines = keys.map((key) => make(key, lifeMs, nowMs));
          await table("write", lines, new Set(keys.map(subjectOf)).size, nowMs);
          for (const line of lines) model.set(keyOf(line), line);
        }
        if (event === 1) await table("sweep", nowMs);
        if (event === 2) await call("sweepUntil", nowMs, nowMs);
        if (event === 3 || below(15) === 0) await evict();
        if (event === 4) {
          const [after, upTo] = [pick("", subject()), pick(END, subject())].sort();
          const scanned = await table("scan", after, upTo, pick(0, 2_000, 100_000), nowMs);
          const inRange = (line) => subjectOf(line) > after && subjectOf(line) <= scanned.upToSubject;
          expect(
            scanned.upToSubject === upTo || (scanned.upToSubject > after && scanned.upToSubject < upTo),
          ).toBe(true);
          expect(scanned.lines).toEqual([...model.values()].filter(isLive).filter(inRange).sort());
        }
      }
      expect(await all(nowMs)).toEqual([...model.values()].filter(isLive).sort());
      await call("sweepUntil", nowMs, nowMs + 2 * HOUR_MS);
      expect(await call("keys")).toEqual([]);
    },
  );

  // The first release wrote this: 60 subjects, 20 of them again in a journal that is half drained, and 5 a third time.
  test("that the first release stored open whole, and go when they expire", async () => {
    const { call, table, all } = open();
    await call("put", "format", 1);
    for (const [name, { schema, rows }] of Object.entries(formatOne)) {
      await call("sql", schema);
      for (const row of rows) await call("sql", `INSERT INTO ${name} VALUES (?, ?, ?)`, ...row);
    }
    const lines = Array.from({ length: 60 }, (_, index) => {
      const current = 1 + (index >= 20 && index < 40) + (index >= 30 && index < 35);
      return ["a", "b", "c"].map((id) => lineOf(`k${index} ${id}`, HOUR_MS, { atMs: START_MS, current }));
    })
      .flat()
      .sort();
    expect(await call("getAll", lines.map(keyOf))).toEqual(lines);
    const scanned = [];
    for (let after = ""; after !== END; ) {
      const part = await table("scan", after, END, 0, START_MS);
      scanned.push(...part.lines);
      after = part.upToSubject;
    }
    expect(scanned).toEqual(lines);
    await call("sweepUntil", START_MS, START_MS + HOUR_MS - 1);
    expect(await call("sql", "SELECT * FROM journal")).toEqual([]);
    expect(await all()).toEqual(lines);
    await call("sweepUntil", START_MS, START_MS + 2 * HOUR_MS);
    expect(await table("isEmpty")).toBe(true);
  });

  test("that are imported win by their time, or by their expiry if they have none", async () => {
    const { table, all } = open();
    const [early, late] = [{ atMs: 1 }, { atMs: 2 }];
    const here = [lineOf("a m", 9, early), lineOf("b m", 5, late), lineOf("c m", 5, 1), lineOf("d m", 9, 1)];
    const there = [lineOf("a m", 5, late), lineOf("b m", 9, early), lineOf("c m", 9, 2), lineOf("d m", 5, 2)];
    await table("write", here, 4, START_MS);
    await table("import", there, START_MS);
    expect(await all()).toEqual([there[0], here[1], there[2], here[3]]);
  });

  test.each([1, 8])("survive the rollback of the caller's transaction, %i to a batch", async (count) => {
    const { call, table, all } = open();
    const rollBack = (...args) => expect(call("rollBack", ...args)).rejects.toThrow("Rolled back");
    await rollBack("write", batchOf(count), count, START_MS);
    expect(await table("isEmpty")).toBe(true);
    await table("write", batchOf(count), count, START_MS);
    await rollBack("write", batchOf(count, 5), count, START_MS);
    expect(await all()).toEqual(batchOf(count));
    await rollBack("drop");
    expect(await all()).toEqual(batchOf(count));
  });
});

describe("storage", () => {
  test("stays unused under reads", async () => {
    const { call, table, all } = open();
    await table("sweep", START_MS);
    await table("import", [], START_MS);
    expect([await all(), await call("getAll", ["a m"]), await table("dueAtMs")]).toEqual([[], [null], null]);
    expect(await call("keys")).toEqual([]);
  });

  test("in an unknown format is refused", async () => {
    const { call, table } = open();
    await call("put", "format", 99);
    await expect(table("get", "a m")).rejects.toThrow("storage format 99");
  });

  test("that is not the table's outlasts a drop", async () => {
    const { call, table, admit } = open();
    await call("put", "node", 1);
    await table("import", batchOf(10_000), START_MS);
    expect(await call("keys")).toEqual(["format", "node", "sweep"]);
    await table("drop");
    expect(await call("keys")).toEqual(["node"]);
    await admit({ count: 1, batch: 1 });
    expect(await table("isEmpty")).toBe(false);
  });

  test("keeps its schedule through an eviction, and sheds short-lived records among lasting ones", async () => {
    const { call, table, admit, evict } = open();
    await table("import", batchOf(10_000, MONTH_MS), START_MS);
    await admit({ count: 50, batch: 1, lifeMs: 120_000 });
    await admit({ first: 50, count: 50, batch: 1, lifeMs: 2_000 });
    const dueAtMs = await table("dueAtMs");
    await evict();
    expect(await table("dueAtMs")).toBe(dueAtMs);
    const left = () =>
      call("sql", "SELECT 1 FROM pages WHERE instr(lines, 'ip:') UNION ALL SELECT 2 FROM journal GROUP BY 1");
    expect((await left()).length).toBeGreaterThan(1);
    await call("sweepUntil", START_MS, START_MS + 1_200_000);
    expect(await left()).toEqual([]);
  });
});

describe("rows", () => {
  test("grow with the keys to fill and to sweep, and not at all beside them", async () => {
    const [few, many] = [open(), open()];
    const [small, large] = [await measureRows(few.call, 20_000), await measureRows(many.call, 200_000)];
    expect(await many.table("isEmpty")).toBe(true);
    expect(large.fill.written).toBeLessThan(200_000 / 4);
    expect(large.sweep.read).toBeLessThan(small.sweep.read * 11);
    expect(large.sweep.written).toBeLessThan(small.sweep.written * 11);
    expect(large.beside.read).toBeLessThan(600 * 4);
    expect(large.beside.written).toBeLessThan(600 * 1.05);
  });

  test.each([1, 2, 4, 16])("are one for each admission of three records, %i to a batch", async (batch) => {
    const { call, admit, rowsOf } = open();
    await admit({ count: 10_000, records: 3 });
    const nowMs = START_MS + HOUR_MS;
    await call("sweepUntil", START_MS, nowMs);
    const { written } = await rowsOf(async () => {
      await admit({ count: 2_000, batch, records: 3, nowMs });
      await call("sweepUntil", nowMs, nowMs + HOUR_MS);
    });
    expect(written).toBeLessThanOrEqual(2_000);
  });

  test("read in vain are rationed when a large table keeps having something to sweep", async () => {
    const { admit, rowsOf } = open();
    await admit({ count: 100_000 });
    const { read } = await rowsOf(() =>
      admit({ first: 100_000, count: 3_600, batch: 1, lifeMs: 11_000, stepMs: 1_000 }),
    );
    // Ten a second for the passes, and a few for each admission and for draining the journal once.
    expect(read).toBeLessThan(3_600 * 18);
  });

  test("are few for an import, and for a scan of part of a table", async () => {
    const { table, rowsOf } = open();
    const imported = await rowsOf(() => table("import", batchOf(20_000), START_MS));
    expect(imported.written).toBeLessThan(20_000 / 20);
    const { read, written } = await rowsOf(async () => {
      const { lines } = await table("scan", "k110000", END, 10_000, START_MS);
      expect(lines.join("").length).toBeGreaterThan(10_000);
      expect(lines.join("").length).toBeLessThan(10_100);
    });
    expect(written).toBe(0);
    expect(read).toBeLessThan(15);
  });
});
