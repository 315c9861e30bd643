import * as fc from "fast-check";
import { expect, test } from "vitest";
import { fitsByModel } from "../algorithms/models.js";
import { callerRule, startIsolate, watchedStore } from "../support/isolate.js";
import { inTurn } from "../support/time.js";
import { advance, settled, useFakeClock } from "./clock.js";

useFakeClock();

const exactly = { key: "global", consistency: "exact" };

test("rules on one key are one operation, and the wait is the longest", async () => {
  const isolate = startIsolate([
    callerRule({ name: "short", algorithm: "sliding-log", limit: 1, window: "10s" }),
    callerRule({ name: "long", algorithm: "sliding-log", limit: 1, window: "1h" }),
  ]);
  const both = () => isolate.charge({ rule: "short" }, { rule: "long" });
  await both();
  expect((await both()).retryAfterMs).toBe(3_600_000);
  expect(isolate.store.calls.map((operations) => operations.length)).toEqual([1, 1]);
});

test("a blocked client never touches the common limit, whichever rule is written first", async () => {
  const isolate = startIsolate([
    callerRule({ name: "site", ...exactly }),
    callerRule({ name: "user", limit: 1 }),
  ]);
  await inTurn(5, () => isolate.charge({ rule: "site" }, { rule: "user" }));
  expect(isolate.store.calls.flat().filter(({ subject }) => subject === "global")).toHaveLength(1);
});

test("a later group's refusal refunds the earlier ones", async () => {
  const isolate = startIsolate([callerRule(), callerRule({ name: "site", limit: 1, ...exactly })]);
  const outcomes = await inTurn(3, () => isolate.charge({}, { rule: "site" }));
  expect(outcomes.map(({ success }) => success)).toEqual([true, false, false]);
  expect((await isolate.peek()).tightest.reading.remaining).toBe(9);
});

test("the earlier groups are refunded together, so that a refusal waits for one more round trip at most", async () => {
  const rules = [callerRule(), callerRule({ name: "site", limit: 1, ...exactly })];
  const isolate = startIsolate(rules);
  await isolate.charge({ rule: "site" });
  const answers = Promise.withResolvers();
  const refunds = () => isolate.store.calls.flat().filter(({ kind }) => kind === "refund");
  isolate.store.intercept = (run) => (refunds().length > 0 ? answers.promise.then(run) : run());
  // It has yet to learn that the common limit is spent.
  const other = startIsolate(rules, { store: isolate.store });
  const refusal = other.charge({ key: "a" }, { key: "b" }, { rule: "site" });
  await advance(50);
  expect(
    refunds()
      .map(({ subject }) => subject)
      .sort(),
  ).toEqual(["a", "b"].map((key) => other.read({ key }).subject).sort());
  answers.resolve();
  expect((await settled(refusal)).success).toBe(false);
  for (const key of ["a", "b"]) expect((await other.peek({ key })).tightest.reading.remaining).toBe(10);
});

test("a cost that can never pass is reported over another rule's wait", async () => {
  const isolate = startIsolate([callerRule({ limit: 1 }), callerRule({ name: "site", ...exactly })]);
  await isolate.charge();
  const outcome = await isolate.charge({}, { rule: "site", cost: 11 });
  expect(outcome).toMatchObject({ success: false, retryAfterMs: null, reason: "cost-exceeds-limit" });
});

test("a shadow rule refuses nothing, and its would-be refusals are logged with a count", async () => {
  const isolate = startIsolate([callerRule({ limit: 2, shadow: true })]);
  const outcomes = await inTurn(10, () => isolate.charge());
  await advance(5000);
  expect(outcomes.every(({ success }) => success)).toBe(true);
  expect(isolate.logs).toEqual([
    { event: "shadow-refused", rule: "r", count: 1 },
    { event: "shadow-refused", rule: "r", count: 7 },
  ]);
});

test("isolates with refusal memory decide as one plain model does", async () => {
  const rules = [
    callerRule({ name: "a", limit: 3, window: "1s", algorithm: "sliding-window" }),
    callerRule({ name: "b", limit: 6, window: "5s", algorithm: "sliding-log" }),
    callerRule({ name: "c", limit: 9, window: "4s", algorithm: "sliding-window", ...exactly }),
  ];
  const step = fc.record({
    gapMs: fc.nat(500),
    isolate: fc.nat(2),
    key: fc.constantFrom("x", "y"),
    cost: fc.nat(3),
  });
  const property = fc.property(fc.array(step, { minLength: 30, maxLength: 60 }), async (steps) => {
    const store = watchedStore();
    const isolates = [0, 1, 2].map(() => startIsolate(rules, { store }));
    const admissions = [];
    for (const { gapMs, isolate, key, cost } of steps) {
      await advance(gapMs);
      const atMs = Date.now();
      const fits = (name, afterMs = 0) => {
        const { meter } = isolates[0].read({ rule: name });
        const counted = admissions.filter((each) => name === "c" || each.key === key);
        return fitsByModel[meter.algorithm](counted, meter, atMs + afterMs, cost);
      };
      const outcome = await settled(
        isolates[isolate].charge(...rules.map(({ name }) => ({ rule: name, key, cost }))),
      );
      expect(outcome.success).toBe(fits("a") && fits("b") && fits("c"));
      if (outcome.success) {
        admissions.push({ atMs, key, cost });
      } else {
        // Memory cannot know what others have spent since, so only the store's wait is exact.
        const { check, source } = outcome.tightest;
        expect(fits(check.rule.name, outcome.retryAfterMs - 1)).toBe(false);
        if (source === "store") expect(fits(check.rule.name, outcome.retryAfterMs)).toBe(true);
      }
    }
  });
  await fc.assert(property, { numRuns: 40 });
});
