import { expect, test } from "vitest";
import { callerRule, startIsolate } from "../support/isolate.js";
import { atOnce, inTurn } from "../support/time.js";
import { advance, settled, sleep, useFakeClock } from "./clock.js";

useFakeClock();

test("a flood costs one call more than its admissions", async () => {
  const isolate = startIsolate([callerRule()]);
  const outcomes = await inTurn(10_000, () => isolate.charge());
  expect(outcomes.filter(({ success }) => success)).toHaveLength(10);
  expect(isolate.store.calls).toHaveLength(11);
});

test("asks again after a second, then less often, but at least every ten", async () => {
  const isolate = startIsolate([callerRule({ limit: 1, window: "1h" })]);
  await isolate.charge();
  const askedAtMs = [];
  isolate.store.intercept = (run) => askedAtMs.push(Date.now()) && run();
  await inTurn(1200, () => isolate.charge().then(() => advance(50)));
  const gapsMs = askedAtMs.slice(1).map((atMs, index) => atMs - askedAtMs[index]);
  expect(gapsMs.length).toBeGreaterThan(6);
  gapsMs.forEach((gapMs, index) => {
    expect(gapMs).toBeGreaterThanOrEqual(Math.min(1000 * 2 ** index, 8000));
    expect(gapMs).toBeLessThanOrEqual(Math.min(1250 * 2 ** index, 10_000));
  });
});

test("only one of many concurrent requests asks again", async () => {
  const isolate = startIsolate([callerRule({ limit: 1 })]);
  await inTurn(2, () => isolate.charge());
  await advance(2000);
  await settled(atOnce(50, () => isolate.charge()));
  expect(isolate.store.calls.flat()).toHaveLength(3);
});

test("the remembered wait counts down, and a retry on time passes", async () => {
  const isolate = startIsolate([callerRule({ algorithm: "sliding-log", limit: 1, window: "800ms" })]);
  await inTurn(2, () => isolate.charge());
  await advance(799);
  expect(await isolate.charge()).toMatchObject({ retryAfterMs: 1, tightest: { source: "memory" } });
  await advance(1);
  expect((await isolate.charge()).success).toBe(true);
});

test("a slow reply does not prolong a refusal", async () => {
  const isolate = startIsolate([callerRule({ algorithm: "sliding-log", limit: 1, window: "800ms" })]);
  await isolate.charge();
  isolate.store.intercept = (run) => run().then((readings) => sleep(300).then(() => readings));
  await settled(isolate.charge());
  await advance(500);
  expect((await settled(isolate.charge())).success).toBe(true);
});

test("another cost is put to the store, for its own answer and its own wait", async () => {
  const isolate = startIsolate([callerRule({ algorithm: "sliding-window" })]);
  const outcomes = await inTurn(4, (index) => isolate.charge({ cost: [8, 5, 9, 2][index] }));
  expect(outcomes.map(({ retryAfterMs }) => retryAfterMs)).toEqual([0, 82_500, 112_500, 0]);
});

test("a raised limit is not refused from memory", async () => {
  const isolate = startIsolate([callerRule({ limit: 1 })]);
  await inTurn(2, () => isolate.charge());
  const raised = startIsolate([callerRule({ limit: 100 })]).read();
  const outcome = await isolate.runtime.charge([raised], isolate.context);
  expect(outcome.tightest.reading).toMatchObject({ waitMs: 0, remaining: 98 });
});

test("a reset holds at once in its own isolate, and at the next question in others", async () => {
  const here = startIsolate([callerRule({ limit: 2 })]);
  const there = startIsolate([callerRule({ limit: 2 })], { store: here.store });
  await inTurn(4, (index) => [here, there][index % 2].charge());
  await here.reset();
  expect([(await here.charge()).success, (await there.charge()).success]).toEqual([true, false]);
  await advance(1250);
  expect((await there.charge()).success).toBe(true);
});

test("a flood at several costs is remembered at each", async () => {
  const isolate = startIsolate([callerRule()]);
  await isolate.charge({ cost: 10 });
  await inTurn(1000, (index) => isolate.charge({ cost: 1 + (index % 5) }));
  expect(isolate.store.calls).toHaveLength(6);
});
