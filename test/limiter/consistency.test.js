import { describe, expect, test } from "vitest";
import { callerRule, startIsolate } from "../support/isolate.js";
import { atOnce, inTurn } from "../support/time.js";
import { advance, settled, sleep, useFakeClock } from "./clock.js";

useFakeClock();

const stored = async (isolate, request) => (await settled(isolate.peek(request))).tightest.reading.remaining;
const spend = (isolate, count, ...requests) => inTurn(count, () => settled(isolate.charge(...requests)));
const admitted = (outcomes) => outcomes.filter(({ success }) => success).length;

describe("leased", () => {
  const leased = (fields) => callerRule({ consistency: "leased", limit: 3200, window: "1d", ...fields });

  test.each(["sliding-window", "fixed-window", "token-bucket"])(
    "%s takes a block, and gives back what it did not use",
    async (algorithm) => {
      const isolate = startIsolate([leased({ algorithm })]);
      const outcomes = await spend(isolate, 10);
      expect(outcomes.map(({ tightest }) => tightest.source)).toEqual([
        ...Array(3).fill("store"),
        ...Array(7).fill("lease"),
      ]);
      expect(outcomes.at(-1).tightest.reading.remaining).toBe(3190);
      expect(await stored(isolate)).toBeLessThan(3150);
      await advance(5010);
      expect(await stored(isolate)).toBe(3190);
    },
  );

  test.each([
    ["a block", "global", 3],
    ["a loan", "caller", 1],
  ])("%s dies with its window, timed from when it was asked for", async (_name, key, calls) => {
    const isolate = startIsolate([leased({ key, algorithm: "fixed-window", limit: 1e6, window: "2s" })]);
    isolate.store.intercept = (run) => run().then((readings) => sleep(200).then(() => readings));
    await spend(isolate, calls + 1);
    await advance(1999 - 200 * calls);
    expect((await settled(isolate.charge())).tightest.source).toBe("lease");
    await advance(1);
    expect((await settled(isolate.charge())).tightest.source).toBe("store");
  });

  test("one isolate can use the whole limit, to the last unit", async () => {
    expect(admitted(await spend(startIsolate([leased()]), 3300))).toBe(3200);
  });

  test("a refusal by an exact rule on the same key spends nothing of a block", async () => {
    const isolate = startIsolate([leased(), callerRule({ name: "exact", limit: 6, window: "1d" })]);
    expect(admitted(await settled(atOnce(4, () => isolate.charge({}, { rule: "exact" }))))).toBe(4);
    expect(admitted(await settled(atOnce(20, () => isolate.charge({}, { rule: "exact" }))))).toBe(2);
    await advance(5010);
    expect(await stored(isolate)).toBe(3194);
  });

  test("a reset drops this isolate's block, so that its return mints nothing", async () => {
    const isolate = startIsolate([leased()]);
    await spend(isolate, 10);
    await settled(isolate.reset());
    await spend(isolate, 1, { cost: 3200 });
    await advance(5010);
    expect(await stored(isolate)).toBe(0);
  });

  test("nor do other isolates' blocks from before a reset", async () => {
    const here = startIsolate([leased({ algorithm: "fixed-window" })]);
    await spend(startIsolate([leased({ algorithm: "fixed-window" })], { store: here.store }), 3);
    await settled(here.reset());
    await spend(here, 1, { cost: 3200 });
    await advance(5010);
    expect(await stored(here)).toBe(0);
  });

  test("an isolate's own block counts as remaining, and goes towards a larger cost", async () => {
    const isolate = startIsolate([leased()]);
    expect((await spend(isolate, 4)).map(({ tightest }) => tightest.reading.remaining)).toEqual([
      3199, 3198, 3197, 3196,
    ]);
    expect(admitted(await spend(isolate, 1, { cost: 3196 }))).toBe(1);
  });

  test("is the default for a global key, where the algorithm allows", () => {
    const of = (fields) => startIsolate([callerRule(fields)]).read().rule.consistency;
    expect([of({}), of({ key: "global" }), of({ key: "global", algorithm: "sliding-log" })]).toEqual([
      "exact",
      "leased",
      "exact",
    ]);
  });
});

describe("eventual", () => {
  const eventual = (fields) => [callerRule({ consistency: "eventual", window: "1d", ...fields })];

  test("one isolate is exact, answers at once, and reports everything", async () => {
    const isolate = startIsolate(eventual({ limit: 100 }));
    isolate.store.intercept = (run) => sleep(300).then(run);
    const outcomes = await inTurn(40, () => isolate.charge().finally(() => advance(30)));
    await advance(1500);
    expect([admitted(outcomes), await stored(isolate)]).toEqual([40, 60]);
    expect(admitted(await inTurn(100, () => isolate.charge()))).toBe(60);
  });

  test("a total that is over blocks everywhere, until a reset is noticed", async () => {
    const here = startIsolate(eventual());
    const there = startIsolate(eventual(), { store: here.store });
    await inTurn(10, () => here.charge());
    await advance(600);
    expect(admitted(await inTurn(5, () => there.charge().finally(() => advance(10))))).toBe(1);
    await advance(600);
    await settled(here.reset());
    await advance(1500);
    expect(admitted(await inTurn(2, () => there.charge().finally(() => advance(10))))).toBe(1);
  });

  test("a refusal by an exact rule is free, even once reported", async () => {
    const rules = [
      ...eventual({ limit: 20, algorithm: "sliding-log" }),
      callerRule({ name: "exact", limit: 1, window: "1d" }),
    ];
    const first = startIsolate(rules);
    const isolates = [first, ...Array.from({ length: 9 }, () => startIsolate(rules, { store: first.store }))];
    await inTurn(10, (index) => settled(isolates[index].charge({}, { rule: "exact" })));
    await advance(1000);
    expect(await stored(first)).toBe(19);
  });

  test("a failure long ago is forgotten", async () => {
    const isolate = startIsolate(eventual({ onStoreError: "deny" }));
    isolate.store.intercept = () => Promise.reject(new Error("Broken"));
    await isolate.charge();
    await advance(60_000);
    expect((await isolate.charge()).success).toBe(true);
  });

  test("once a report has failed, onStoreError decides until one succeeds", async () => {
    const isolate = startIsolate(eventual({ onStoreError: "deny" }));
    isolate.store.intercept = () => Promise.reject(new Error("Broken"));
    const next = () => isolate.charge().finally(() => advance(600));
    expect(await inTurn(2, next)).toMatchObject([
      { success: true },
      { reason: "store-unavailable", degraded: true },
    ]);
    isolate.store.intercept = (run) => run();
    expect((await inTurn(2, next)).at(-1)).toMatchObject({ success: true, degraded: false });
  });
});

describe.each(["exact", "leased", "eventual"])("a ban under %s", (consistency) => {
  const rules = [callerRule({ consistency, limit: 200, ban: { after: 2, for: "1h" } })];

  test("holds in an isolate that has never seen the key, and in one that saw it earlier", async () => {
    const here = startIsolate(rules);
    const earlier = startIsolate(rules, { store: here.store });
    await spend(earlier, 5);
    await advance(6000);
    await inTurn(205, () => settled(here.charge()).finally(() => advance(10)));
    await advance(180_000);
    for (const isolate of [here, earlier, startIsolate(rules, { store: here.store })])
      expect(await settled(isolate.charge())).toMatchObject({ success: false, reason: "banned" });
    await advance(3_600_000);
    expect(admitted(await spend(here, 3))).toBe(3);
  });
});
