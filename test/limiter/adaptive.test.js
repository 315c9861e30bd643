import { describe, expect, test } from "vitest";
import { CHANGING_MIXES, MIXES, overloadOf, shedPercentOf, twoKinds } from "../../bench/adaptive/mixes.ts";
import { originWith } from "../../bench/adaptive/origin.ts";
import { serviceMs } from "../../bench/adaptive/phases.ts";
import { runSimulated } from "../../bench/adaptive/simulated.ts";
import { START_MS } from "../../bench/simulation/clock.ts";
import { simulate } from "../../bench/simulation/simulate.ts";
import { addSample } from "../../src/algorithms/adaptive.ts";
import { Gauge } from "../../src/algorithms/gauge.ts";
import { sleep } from "../../src/limiter/background.ts";

const seed = Number(process.env.SEED ?? 1);
const adaptive = (fields) => [{ name: "origin", algorithm: "adaptive", ...fields }];
const shareOf = (requests, wanted) => requests.filter(wanted).length / requests.length;
const shed = (requests) => shareOf(requests, ({ admitted }) => !admitted);

/** An origin that can serve 400 a second. Returns the requests of the last ten seconds. */
async function lastOf(knee, fields) {
  const origin = originWith({ workers: () => 40, serviceMs, ...knee });
  const run = { seed, rules: adaptive(), isolates: 8, seconds: 30, roundTripMs: 20, origin, ...fields };
  return (await simulate(run)).requests.filter(
    ({ atMs }) => atMs >= (run.seconds - 10) * 1000 && atMs < run.seconds * 1000,
  );
}

test("200 isolates follow a sixfold overload, a halving of capacity and its recovery", async () => {
  const [calm, ...overloaded] = await runSimulated(adaptive(), 200, seed);
  expect(calm.shedPercent).toBeLessThan(1);
  for (const { goodputPercent, p99Ms, phase } of overloaded) {
    expect(goodputPercent, phase).toBeGreaterThanOrEqual(85);
    expect(p99Ms, phase).toBeLessThanOrEqual(3 * calm.p99Ms);
  }
});

test("the lowest priority is shed first", async () => {
  const rules = adaptive({
    priorities: ["high", "middle"].map((level) => ({ match: { header: { level } } })),
  });
  const levels = ["high", "middle", "middle", "low", "low", "low"];
  const requests = await lastOf(
    {},
    { rules, requestsPerSecond: 1200, headers: (index) => ({ level: levels[index % 6] }) },
  );
  const [high, middle, low] = ["high", "middle", "low"].map((level) =>
    shed(requests.filter(({ headers }) => headers.level === level)),
  );
  expect([high, Math.round(middle * 10), low]).toEqual([0, 5, 1]);
});

test("an origin that answers 503 in place of queueing is relieved too", async () => {
  const requests = await lastOf({ maxQueue: 0 }, { requestsPerSecond: 2400 });
  expect(requests.filter(({ served }) => served).length).toBeGreaterThan(0.85 * 4000);
  expect(
    shareOf(
      requests.filter(({ admitted }) => admitted),
      ({ served }) => served,
    ),
  ).toBeGreaterThan(0.7);
});

test.each([
  ["latency that varies widely", { serviceMs: () => -100 * Math.log(1 - Math.random()) }, {}],
  [
    "an origin that has become three times slower",
    { serviceMs: () => serviceMs() * (Date.now() - START_MS < 10_000 ? 0.3 : 1) },
    { seconds: 45 },
  ],
  ["a few failures", {}, { origin: async () => Math.random() > 0.05 }],
  ["load that has passed", {}, { requestsPerSecond: (second) => (second < 10 ? 2400 : 280) }],
  ["a shadow rule", {}, { requestsPerSecond: 600, rules: adaptive({ shadow: true }) }],
  ["a pool that cannot be reached", {}, { requestsPerSecond: 600, lostReplies: 1 }],
])("under 1 in 100 is shed for %s", async (_name, knee, fields) => {
  expect(shed(await lastOf(knee, { requestsPerSecond: 280, ...fields }))).toBeLessThan(0.01);
});

test.each(
  Object.entries({
    ...MIXES,
    ...CHANGING_MIXES,
    "50 ms, later 50% take 30 s": twoKinds(50, 0.5, 30_000, 15),
  }),
)("with no queue, under 1 in 1,000 is shed from the start for %s", async (_name, mix) => {
  for (const traffic of [
    { isolates: 1, requestsPerSecond: 500, seconds: 25, seed },
    { isolates: 200, requestsPerSecond: 500, seconds: 25, seed: seed + 1 },
    { isolates: 8, requestsPerSecond: 20, seconds: 50, seed: seed + 2 },
  ])
    expect(await shedPercentOf(adaptive(), mix, traffic), JSON.stringify(traffic)).toBeLessThan(0.1);
});

test("traffic that jumps up and down is not taken for a queue", async () => {
  const traffic = {
    isolates: 8,
    requestsPerSecond: (second) => (second % 10 < 5 ? 50 : 1000),
    seconds: 30,
    seed,
  };
  expect(await shedPercentOf(adaptive(), twoKinds(500, 0.5, 4_000), traffic)).toBeLessThan(0.1);
});

test.each(Object.entries(MIXES))(
  "a sixfold overload is shed, and only while it lasts, for %s",
  async (_name, mix) => {
    const { busyPercent, queueP99Ms, shedAfterPercent } = await overloadOf(adaptive(), mix, 8, seed);
    expect(busyPercent).toBeGreaterThanOrEqual(85);
    expect(queueP99Ms).toBeLessThan(3_000);
    expect(shedAfterPercent).toBeLessThan(1);
  },
);

test.each([0.3, 0.6, 0.85])(
  "cache hits that are %d of the traffic do not hide the queue behind them",
  async (hits) => {
    const serve = originWith({ workers: () => 40, serviceMs });
    const requests = await lastOf(
      {},
      {
        seconds: 35,
        origin: () => (Math.random() < hits ? sleep(5).then(() => true) : serve()),
        requestsPerSecond: (second) => (second < 10 ? 280 : 1200) / (1 - hits),
      },
    );
    const missesInTime = requests.filter(
      ({ served, waitedMs }) => served && waitedMs > 50 && waitedMs < 1_000,
    );
    expect(missesInTime.length).toBeGreaterThan(0.85 * 4000);
  },
);

describe("beside the first release", () => {
  const oldSample = (fields) => ({
    offered: [100],
    passed: 100,
    started: 100,
    succeeded: 100,
    failed: 0,
    busyMs: 10_000,
    answeredMs: 10_000,
    spanMs: 200,
    ...fields,
  });
  const oldPool = (share) => ({
    roundStartMs: 0,
    sum: oldSample(),
    share,
    shares: [share],
    reportEveryMs: 200,
    baseline: {
      baseMs: 100,
      recentMs: 150,
      answersPerMs: 0.4,
      answers: 9_000,
      markMs: 150,
      markPerMs: 0.4,
      cutMs: 0,
    },
    calmRounds: 0,
    lastDrainMs: 0,
  });

  /** Returns the share after each report. JSON writes NaN and Infinity as null. */
  function sharesAfter(stored, samples) {
    let pool = stored;
    return samples.map((sample, index) => {
      pool = addSample(pool, sample, 200 * (index + 1));
      expect(JSON.stringify(pool)).not.toContain("null");
      return pool.share;
    });
  }

  test.each([
    ["a new pool", undefined],
    ["its stored pool", oldPool(1)],
  ])("its samples of mixed latency shed nothing in %s", (_name, stored) => {
    const meansMs = Array.from({ length: 100 }, (_, index) => (index < 10 || index % 7 === 0 ? 5 : 300));
    const samples = meansMs.map((meanMs) => oldSample({ busyMs: 30_000, answeredMs: 100 * meanMs }));
    expect(new Set(sharesAfter(stored, samples))).toEqual(new Set([1]));
  });

  test("its pool goes on shedding while there is a queue, and stops when there is none", () => {
    const queued = oldSample({ offered: [500], busyMs: 15_000, answeredMs: 15_000 });
    const stored = { ...oldPool(0.2), sum: queued };
    const shares = sharesAfter(stored, [...Array(5).fill(queued), ...Array(30).fill(oldSample())]);
    for (const share of shares.slice(0, 5)) expect(share).toBeCloseTo(0.2, 1);
    expect(shares.at(-1)).toBe(1);
  });

  test("a sample keeps every field that its objects read, with the same meaning", () => {
    const gauge = new Gauge();
    for (const _ of [1, 2, 3]) gauge.admits(0, false, 0);
    gauge.start(0)("succeeded", 30);
    gauge.start(0)("failed", 10);
    gauge.start(50);
    expect(gauge.takeSample(200)).toMatchObject({
      offered: [3],
      passed: 3,
      started: 3,
      succeeded: 1,
      failed: 1,
      busyMs: 190,
      answeredMs: 30,
      spanMs: 200,
    });
  });

  test("a gauge sheds by the shares that its objects answer with", () => {
    const gauge = new Gauge();
    gauge.update(oldPool(0.25), 0);
    expect(Array.from({ length: 100 }, () => gauge.admits(0, false, 1)).filter(Boolean)).toHaveLength(25);
  });
});
