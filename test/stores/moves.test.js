// Real shards on simulated objects, which can be killed at a chosen step.

import { expect, test } from "vitest";
import { sleep } from "../../bench/simulation/clock.ts";
import { inWorld } from "../../bench/simulation/world.ts";
import { readCall } from "../../src/service/arguments.ts";
import { legacyShardOf } from "../../src/stores/placement.ts";
import { encodeCall } from "../../src/stores/protocol.ts";
import { atOnce, inTurn } from "../support/time.js";

const quota = { name: "quota", key: "caller", algorithm: "fixed-window", limit: 1000, window: "30d" };
const conditions = { isolates: 3, roundTripMs: 20, confirmWriteMs: 10, seed: Number(process.env.SEED ?? 1) };

const checksOf = (runtime, request) => readCall(runtime.rules, request, {}).checks;

const charge = (world, isolate, request, options) =>
  world.invoke(isolate, (runtime, context) => runtime.charge(checksOf(runtime, request), context, options));

async function usedBy(world, key) {
  const { tightest, degraded } = await world.invoke(0, (runtime, context) =>
    runtime.limiter.peek(checksOf(runtime, { rule: "quota", key }), context),
  );
  return degraded ? "unknown" : quota.limit - tightest.reading.remaining;
}

/** Charges keys as an isolate of the first release does, at their legacy shards. */
const chargeAsFirstRelease = (world, keys, shards) =>
  world.invoke(0, async (runtime, _context, env) => {
    const checks = keys.flatMap((key) => checksOf(runtime, { rule: "quota", key }));
    const replies = Array.from(
      Map.groupBy(checks, ({ subject }) => legacyShardOf(subject, { kind: "shared", shards })),
      async ([shard, some]) => {
        const operations = some.map((check) => ({ kind: "charge", subject: check.subject, items: [check] }));
        return JSON.parse(await env.COUNTERS.getByName(shard).execute(encodeCall(operations)));
      },
    );
    return (await Promise.all(replies)).flat(2);
  });

function deploy(world, settings, rules = [quota]) {
  world.deploy({ ...settings, rules });
  for (let isolate = 0; isolate < conditions.isolates; isolate++) world.replaceIsolate(isolate);
}

const withRecords = (world) =>
  [...world.objects.byName.values()]
    .filter(({ disk }) => disk.tables.includes("pages"))
    .map(({ name }) => name);

const keysUpTo = (count, from = 0) => Array.from({ length: count }, (_, index) => `key-${from + index}`);

/** An upgrade, a split and a merge, with charges throughout. A charge that failed may or may not have been counted. */
const moveThreeTimes = (killsAt) =>
  inWorld({ ...conditions, rules: [quota] }, async (world) => {
    const keys = keysUpTo(6);
    const counts = keys.map(() => ({ admitted: 1, unsure: 0 }));
    await chargeAsFirstRelease(world, keys);
    const firstStep = world.objects.steps;
    world.change({ killsAt: ({ index }) => killsAt(index - firstStep) });
    const traffic = (rounds) =>
      inTurn(rounds, (round) =>
        atOnce(2, async (each) => {
          const index = (2 * round + each) % keys.length;
          const { outcome } = await charge(world, round % 3, { rule: "quota", key: keys[index] });
          counts[index][outcome === "admitted" ? "admitted" : "unsure"]++;
        }),
      );
    await traffic(3);
    await sleep(5_000);
    deploy(world, { shards: 2 });
    await traffic(4);
    await sleep(5_000);
    const whileSplit = withRecords(world);
    deploy(world, {});
    await traffic(3);
    await sleep(1_000_000);
    const steps = world.objects.steps - firstStep;
    world.change({ killsAt: undefined });
    const used = await inTurn(keys.length, (index) => usedBy(world, keys[index]));
    return { counts, used, steps, whileSplit, atEnd: withRecords(world) };
  });

test("counts move whole through an upgrade, a split and a merge", async () => {
  const { counts, used, whileSplit, atEnd } = await moveThreeTimes(() => false);
  expect(counts).toEqual(used.map((admitted) => ({ admitted, unsure: 0 })));
  expect([whileSplit, atEnd]).toEqual([["any/any/#keys.0of2", "any/any/#keys.1of2"], ["any/any/#keys"]]);
});

test("a kill at any one step of those moves loses no count, and doubles none", async () => {
  const { steps } = await moveThreeTimes(() => false);
  expect(steps).toBeGreaterThan(200);
  for (let step = 0; step < steps; step++) {
    const { counts, used } = await moveThreeTimes((index) => index === step);
    const isRight = ({ admitted, unsure }, index) =>
      used[index] >= admitted && used[index] <= admitted + unsure;
    expect(counts.every(isRight), `step ${step}: ${JSON.stringify({ counts, used })}`).toBe(true);
  }
});

test("a large object moves in pieces through many kills, and its keys are served meanwhile", async () => {
  const total = Number(process.env.KEYS ?? 30_000);
  await inWorld({ ...conditions, rules: [quota] }, async (world) => {
    for (let from = 0; from < total; from += 1000) await chargeAsFirstRelease(world, keysUpTo(1000, from), 1);
    const sample = keysUpTo(200);
    const outcomes = [];
    world.change({ killsAt: ({ kind }) => kind !== "call" && Math.random() < 0.01 });
    for (const settings of [{ shards: 1 }, { shards: 4 }]) {
      deploy(world, settings);
      for (const key of sample) outcomes.push((await charge(world, 0, { rule: "quota", key })).outcome);
      await sleep(total / 2);
    }
    world.change({ killsAt: undefined });
    await charge(world, 0, { rule: "quota", key: "another" });
    await sleep(total / 2);
    expect(withRecords(world)).toHaveLength(4);
    expect(outcomes.filter((outcome) => outcome === "admitted").length).toBeGreaterThan(
      0.9 * outcomes.length,
    );
    const used = [];
    for (let from = sample.length; from < total; from += 200)
      used.push(
        ...(await Promise.all(keysUpTo(Math.min(200, total - from), from).map((key) => usedBy(world, key)))),
      );
    expect([used.length, new Set(used)]).toEqual([total - sample.length, new Set([1])]);
  });
}, 600_000);

test.each([
  [16, undefined],
  [4, 16],
  [40, 40],
])("keys in %i legacy shards are all found when shards is now %s", (before, shards) =>
  inWorld({ ...conditions, rules: { shards, rules: [quota] } }, async (world) => {
    const keys = keysUpTo(200);
    await chargeAsFirstRelease(world, keys, before);
    expect(new Set(await inTurn(keys.length, (index) => usedBy(world, keys[index])))).toEqual(new Set([1]));
  }),
);

test("an isolate of the first release gets a refusal, and no error, when its keys' new object is down", () =>
  inWorld({ ...conditions, rules: [quota] }, async (world) => {
    await usedBy(world, "a");
    const waitsMs = async () => (await chargeAsFirstRelease(world, ["a"])).map((reading) => reading[2]);
    expect(await waitsMs()).toEqual([0]);
    for (const failure of ["error", "silence"]) {
      world.change({ outage: (name) => (name.includes("#") ? failure : undefined) });
      const startedAtMs = Date.now();
      expect([await waitsMs(), Date.now() - startedAtMs < 1000]).toEqual([[1000], true]);
    }
  }));

test("bans, slots and reservations move with their keys", () => {
  const rules = [
    { name: "banning", key: "caller", limit: 1, window: "1s", ban: { after: 1, for: "1d" } },
    { name: "slots", key: "caller", algorithm: "concurrency", limit: 1, window: "1h" },
    quota,
  ];
  return inWorld({ ...conditions, rules }, async (world) => {
    await inTurn(2, () => charge(world, 0, { rule: "banning", key: "a" }));
    await charge(world, 0, { rule: "slots", key: "b" });
    const ticket = { id: "t", idempotent: false };
    await charge(world, 0, { rule: "quota", key: "c", cost: 500 }, { ticket });
    deploy(world, { shards: 8 }, rules);
    await usedBy(world, "c");
    await sleep(5_000);
    expect(withRecords(world).every((name) => name.endsWith("of8"))).toBe(true);
    expect((await charge(world, 1, { rule: "banning", key: "a" })).reason).toBe("banned");
    expect((await charge(world, 1, { rule: "slots", key: "b" })).outcome).toBe("wait");
    const settled = await world.invoke(2, (runtime, context) =>
      runtime.limiter.amend(
        "settle",
        { ticket, checks: checksOf(runtime, { rule: "quota", key: "c", cost: 7 }) },
        context,
      ),
    );
    expect([settled, await usedBy(world, "c")]).toEqual([true, 7]);
  });
});

test("after a split and then silence, no object holds anything", () =>
  inWorld({ ...conditions, rules: { shards: 8, rules: [{ ...quota, window: "1m" }] } }, async (world) => {
    await inTurn(30, (index) => charge(world, 0, { rule: "quota", key: `k${index}` }));
    expect(withRecords(world).length).toBeGreaterThan(4);
    await sleep(3_600_000);
    expect([withRecords(world), world.objects.census().holdingStorage]).toEqual([[], 1 + 8]);
    await sleep(31 * 86_400_000);
    expect(world.objects.census().holdingStorage).toBe(0);
  }));
