import { describe, expect, test } from "vitest";
import { addressOfKey } from "../../bench/addresses.ts";
import { simulate } from "../../bench/simulation/simulate.ts";
import { Pacer } from "../../src/stores/pacer.ts";

const LEASABLE = ["sliding-window", "fixed-window", "token-bucket"];
const seed = Number(process.env.SEED ?? 1);
const world = {
  seed,
  isolates: 32,
  uneven: true,
  requestsPerSecond: 5000,
  roundTripMs: 20,
  callsPerSecond: 500,
};
const crowd = { ...world, isolates: 1000, uneven: false, seconds: 21 };
const lastSixSeconds = (requests) => requests.filter(({ atMs }) => atMs >= 15_000 && atMs < 21_000);
const site = (fields) => [{ name: "site", key: "global", ...fields }];
const count = (requests, wanted) => requests.filter(wanted).length;
const admitted = (requests) => count(requests, (request) => request.admitted);

/**
 * Replays the admissions, at the times they were let through, against the algorithm's definition.
 * One that waited was counted by the store up to a round trip earlier, so either time will do.
 */
function largestExcess(requests, { algorithm, limit, windowMs, burst = limit }, roundTripMs = 20) {
  const admissions = requests.filter((request) => request.admitted);
  let excess = Number.NEGATIVE_INFINITY;
  if (algorithm === "token-bucket") {
    let [deficit, lastMs] = [0, 0];
    for (const { atMs } of admissions) {
      deficit = Math.max(0, deficit - ((atMs - lastMs) * limit) / windowMs) + 1;
      lastMs = atMs;
      // Replies take a quarter to three quarters of a round trip, which can bunch admissions by half of one.
      excess = Math.max(excess, deficit - burst - ((roundTripMs / 2) * limit) / windowMs);
    }
    return excess;
  }
  // Only admissions that surely belong to a window are counted in it.
  const counts = [];
  for (const { atMs, waitedMs } of admissions) {
    const index = Math.floor(atMs / windowMs);
    if (index !== Math.floor((atMs - waitedMs) / windowMs)) continue;
    counts[index] = (counts[index] ?? 0) + 1;
    const old =
      algorithm === "sliding-window" ? (counts[index - 1] ?? 0) * (1 - (atMs % windowMs) / windowMs) : 0;
    excess = Math.max(excess, old + counts[index] - limit);
  }
  return excess;
}

describe.each(LEASABLE)("leased %s", (algorithm) => {
  test("under steady overload from 32 uneven isolates, uses 97% of the limit and no more than all", async () => {
    const { requests } = await simulate({
      ...world,
      seconds: 15,
      rules: site({ algorithm, limit: 5000, window: "5s" }),
    });
    expect(largestExcess(requests, { algorithm, limit: 5000, windowMs: 5000 })).toBeLessThanOrEqual(1e-6);
    expect(admitted(requests.filter(({ atMs }) => atMs >= 5000 && atMs < 15_000))).toBeGreaterThanOrEqual(
      9700,
    );
    expect(count(requests, ({ degraded }) => degraded)).toBe(0);
  });

  test("is never over through lulls, surges, lost replies and isolates that come and go", async () => {
    const { requests } = await simulate({
      ...world,
      seconds: 24,
      churn: 2,
      lostReplies: 0.01,
      // A lull leaves blocks in hand while the limit recovers, and the surge then spends both.
      requestsPerSecond: (second) => [600, 600, 0, 0, 0, 9000][Math.floor(second * 2) % 6],
      rules: site({ algorithm, limit: 800, window: "1s" }),
    });
    expect(largestExcess(requests, { algorithm, limit: 800, windowMs: 1000 })).toBeLessThanOrEqual(1e-6);
    expect(admitted(requests)).toBeGreaterThan(5000);
  });

  test.each([
    [1000, 1000, 20, 0.7],
    [100, 1000, 20, 0.9],
    [3000, 3000, 180, 0.7],
  ])(
    "holds %i in %i ms on 1,000 isolates that start at once, %i ms away",
    async (limit, windowMs, roundTripMs, least) => {
      const rules = site({ algorithm, limit, window: `${windowMs}ms` });
      const { requests } = await simulate({ ...crowd, roundTripMs, rules });
      expect(largestExcess(requests, { algorithm, limit, windowMs }, roundTripMs)).toBeLessThanOrEqual(1e-6);
      expect(admitted(lastSixSeconds(requests))).toBeGreaterThan((least * limit * 6000) / windowMs);
    },
  );

  test("refuses under a thousandth on 1,000 distant isolates when the limit is far", async () => {
    const rules = site({ algorithm, limit: 1e6, window: "1s" });
    const steady = lastSixSeconds((await simulate({ ...crowd, roundTripMs: 180, rules })).requests);
    expect(admitted(steady)).toBeGreaterThan(steady.length * 0.999);
  });
});

test.each(["leased", "eventual"])(
  "%s on a hot key: 95%% wait for nothing, with a twentieth of the calls",
  async (consistency) => {
    const rules = [{ name: "r", limit: 1e9, window: "1m", consistency }];
    const { requests, storeCalls } = await simulate({
      ...world,
      isolates: 16,
      requestsPerSecond: 2000,
      seconds: 10,
      rules,
    });
    expect(admitted(requests)).toBe(requests.length);
    expect(count(requests, ({ waitedMs }) => waitedMs > 0)).toBeLessThan(
      consistency === "eventual" ? 1 : requests.length * 0.05,
    );
    expect(storeCalls).toBeLessThan(requests.length / 20);
  },
);

test.each([
  ["sliding-window", 1000, 100],
  ["fixed-window", 1000, 32],
  ["token-bucket", 100, 50],
  ["token-bucket", 1000, 100],
])(
  "a site-wide %s of %i a second, over %i isolates, refuses under a hundredth at seven tenths of that",
  async (algorithm, limit, isolates) => {
    const rules = site({ algorithm, limit, window: "1s" });
    const { requests } = await simulate({
      ...world,
      uneven: false,
      isolates,
      callsPerSecond: 0,
      requestsPerSecond: limit * 0.7,
      seconds: 12,
      rules,
    });
    expect(requests.length - admitted(requests)).toBeLessThan(requests.length / 100);
  },
);

// Plain blocks would need 1,500 calls a second here, so the isolates must first be given schedules.
test("a site-wide 5,000 a second, over 300 isolates, refuses under a hundredth at seven tenths once settled", async () => {
  const rules = site({ algorithm: "sliding-window", limit: 5000, window: "1s" });
  const { requests } = await simulate({ ...crowd, isolates: 300, requestsPerSecond: 3500, rules });
  const steady = lastSixSeconds(requests);
  expect(steady.length - admitted(steady)).toBeLessThan(steady.length / 100);
});

test("a crowd on other leased keys does not pause this one", () => {
  const pacer = new Pacer();
  for (let call = 0; call < 600; call++) pacer.takeTurn("crowded", 0, 1e6);
  expect([pacer.takeTurn("crowded", 0, 1e6), pacer.takeTurn("quiet", 0, 1e6)]).toEqual([1600, -400]);
});

test("a cold key costs one call, as under exact", async () => {
  const headers = (index) => ({ "cf-connecting-ip": addressOfKey(index % 40) });
  const callsUnder = async (consistency) => {
    const rules = [{ name: "r", limit: 1e6, window: "1m", consistency }];
    const quiet = { ...world, uneven: false, requestsPerSecond: 20, seconds: 20 };
    return (await simulate({ ...quiet, headers, rules })).storeCalls;
  };
  expect(await callsUnder("leased")).toBeLessThanOrEqual(await callsUnder("exact"));
});

test("eventual overshoots by at most what arrives in two report intervals and two round trips", async () => {
  const rules = site({ consistency: "eventual", algorithm: "fixed-window", limit: 5000, window: "1h" });
  const { requests } = await simulate({ ...world, requestsPerSecond: 2000, seconds: 8, rules });
  const fullAtMs = requests.filter((request) => request.admitted)[4999].atMs;
  const late = requests.filter(({ atMs }) => atMs > fullAtMs + 2 * 500 + 2 * 30);
  expect([late.length > 5000, admitted(late)]).toEqual([true, 0]);
});

test("the same seed gives the same run", async () => {
  const run = () => simulate({ ...world, seconds: 1, churn: 5, rules: site({ limit: 1000, window: "1s" }) });
  expect(await run()).toEqual(await run());
});
