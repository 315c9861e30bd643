// The scenarios of `npm run simulate`, at sizes that take seconds.

import { describe, expect, test } from "vitest";
import { addressOfKey } from "../../bench/addresses.ts";
import { outage, ramp, recovery, resharding, step } from "../../bench/simulation/scenarios.ts";
import { simulate } from "../../bench/simulation/simulate.ts";

const seed = Number(process.env.SEED ?? 1);

describe.each(["throw", "queue"])("where an object past its capacity will %s", (overload) => {
  const surge = { overload, seed, perSecond: 2500, seconds: 11 };

  test.each([
    ["many addresses", {}],
    ["20 addresses", { addresses: 20 }],
    ["invented API keys", { inventsKeys: true }],
  ])("a step in traffic from %s lifts no limit and locks nobody out", async (_name, source) => {
    const { missed, figures } = await step({ ...surge, ...source });
    expect([missed, figures.views > 50]).toEqual([[], true]);
  });

  test("a flood from one address through 1,000 isolates is held to its limit, and soon troubles nobody", async () => {
    const attacker = "192.0.2.1";
    const { requests } = await simulate({
      overload,
      seed,
      isolates: 1000,
      requestsPerSecond: 3000,
      seconds: 13,
      roundTripMs: 20,
      callsPerSecond: 500,
      rules: [{ name: "per-ip", limit: 100, window: "1h" }],
      headers: (index) => ({ "cf-connecting-ip": index % 20 ? attacker : addressOfKey(index) }),
    });
    const isAttack = ({ headers }) => headers["cf-connecting-ip"] === attacker;
    expect(requests.filter((request) => !isAttack(request) && !request.admitted)).toEqual([]);
    const late = requests.filter(({ atMs }) => atMs > 10_000);
    expect(late.filter((request) => request.degraded || request.admitted === isAttack(request))).toEqual([]);
    expect(late.length).toBeGreaterThan(5000);
  });
});

test("objects split ahead of a ramp", async () => {
  expect((await ramp({ seed, perSecond: 3000, seconds: 15 })).missed).toEqual([]);
});

test("objects merge again after a surge", async () => {
  const { missed, figures } = await recovery({
    seed,
    perSecond: 2500,
    seconds: 4,
    afterSeconds: 1500,
    measuredSeconds: 120,
  });
  expect([missed, figures.during.called > 2 * figures.after.called]).toEqual([[], true]);
});

test("spent quotas stay spent as shards goes from 4 to 16 and back", async () => {
  expect((await resharding({ seed })).missed).toEqual([]);
});

test.each(["error", "silence"])(
  "in an outage by %s, the isolates that share a key keep near its limit",
  async (failure) => {
    expect((await outage({ seed, key: "header:x-api-key", failure })).missed).toEqual([]);
  },
);
