// Real shards on simulated objects, which can be killed at a chosen step.

import { expect, test } from "vitest";
import { sleep } from "../../bench/simulation/clock.ts";
import { PRODUCTION } from "../../bench/simulation/platform.ts";
import { arrivals, inWorld } from "../../bench/simulation/world.ts";
import { readCall } from "../../src/service/arguments.ts";
import { legacyShardOf } from "../../src/stores/placement.ts";
import { encodeCall } from "../../src/stores/protocol.ts";
import { atOnce, inTurn } from "../support/time.js";

const quota = { name: "quota", key: "caller", algorithm: "fixed-window", limit: 1000, window: "30d" };
const conditions = { isolates: 3, roundTripMs: 20, confirmWriteMs: 10, seed: Number(process.env.SEED ?? 1) };

const perAddress = { ...quota, name: "address", key: "ip" };
const ruleFor = (key) => (/^\d/.test(key) ? "address" : "quota");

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
const chargeAsFirstRelease = (world, keys, shards, cost = 1) =>
  world.invoke(0, async (runtime, _context, env) => {
    const checks = keys.flatMap((key) => checksOf(runtime, { rule: ruleFor(key), key, cost }));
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
    let steps = 0;
    // The other homes and the later shards hold none of these keys.
    world.change({ killsAt: ({ object }) => /#keys|\/[0-4]$/.test(object) && killsAt(steps++) });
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
}, 300_000);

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

const outcomeOf = async (world, key, isolate = 0) =>
  (await charge(world, isolate, { rule: ruleFor(key), key })).outcome;

/** A charge that failed may or may not have been counted. */
const miscounted = (keys, used, answers) =>
  keys.filter((key, index) => {
    const own = answers.filter((answer) => answer.key === key);
    const admitted = own.filter(({ outcome }) => outcome === "admitted");
    return !(used[index] >= admitted.length && used[index] <= own.length);
  });

/** Makes calls to one object fail while `fails` is true of their text. */
function intercept(world, name, fails) {
  const object = world.objects.byName.get(name);
  const receive = object.receive.bind(object);
  object.receive = (message, answer) =>
    fails(message) ? answer({ error: new Error("Network connection lost.") }) : receive(message, answer);
}

test.each([
  [3, 16],
  [10, 64],
  [30, 64],
  [30, 200],
])("%i spent quotas in %i legacy shards outlast the removal of shards", async (count, shards) => {
  for (let from = 0; from < 500; from += 100)
    await inWorld({ ...conditions, rules: [quota] }, async (world) => {
      const keys = keysUpTo(count, from);
      await chargeAsFirstRelease(world, keys, shards, 1000);
      // Some of these are counted afresh, since their records have not been found yet.
      for (const key of keys) await outcomeOf(world, key);
      await sleep(5_000);
      expect(await inTurn(count, (index) => usedBy(world, keys[index]))).toEqual(Array(count).fill(1000));
    });
});

test.each([0, 0.02])("late records reach the children of a home that has split, with kills at %d", (kills) =>
  inWorld({ ...conditions, rules: [quota] }, async (world) => {
    const isFar = (name) => Number(name.split("/")[2]) >= 8;
    const keys = await world.invoke(0, (runtime) =>
      keysUpTo(40).filter((key) => {
        const [{ subject }] = checksOf(runtime, { rule: "quota", key });
        return isFar(legacyShardOf(subject, { kind: "shared", shards: 64 }));
      }),
    );
    await chargeAsFirstRelease(world, keys, 64, 5);
    world.change({ outage: (name) => (isFar(name) ? "error" : undefined) });
    await charge(world, 0, { rule: "quota", key: keys[0], cost: 9 });
    deploy(world, { shards: 4 });
    await outcomeOf(world, keys[1]);
    await sleep(5_000);
    expect(withRecords(world).some((name) => name.endsWith("of4"))).toBe(true);
    world.change({ outage: undefined, kills });
    await sleep(120_000);
    world.change({ kills: 0 });
    expect(await inTurn(keys.length, (index) => usedBy(world, keys[index]))).toEqual(
      keys.map((_, index) => (index === 0 ? 9 : 5)),
    );
  }),
);

test("while one home cannot take its piece, the others serve theirs, and a repeat undoes no reset", () =>
  inWorld({ ...conditions, rules: [quota] }, async (world) => {
    const keys = keysUpTo(20);
    await chargeAsFirstRelease(world, keys, 4, 5);
    const home = "any/afr/#addresses";
    await world.invoke(0, (_runtime, _context, env) =>
      env.COUNTERS.getByName(home).execute(JSON.stringify(["peer", home, { type: "status" }])),
    );
    intercept(world, home, (message) => message.includes('"upTo":"\x7f"'));
    expect(new Set(await inTurn(20, (index) => usedBy(world, keys[index])))).toEqual(new Set([5]));
    await world.invoke(0, (runtime, context) =>
      runtime.limiter.reset(checksOf(runtime, { rule: "quota", key: keys[0] }), context),
    );
    await sleep(10_000);
    expect(await usedBy(world, keys[0])).toBe(0);
  }));

test("an unreachable home does not keep other keys from being counted, by either release", () =>
  inWorld({ ...conditions, rules: [quota] }, async (world) => {
    await chargeAsFirstRelease(world, ["a"]);
    world.change({ outage: (name) => (name === "any/afr/#addresses" ? "error" : undefined) });
    const keys = keysUpTo(20);
    for (const key of keys) {
      expect(await outcomeOf(world, key)).toBe("admitted");
      expect((await chargeAsFirstRelease(world, [key]))[0][2]).toBe(0);
      await sleep(1_000);
    }
    world.change({ outage: undefined });
    await sleep(10_000);
    expect(withRecords(world)).toEqual(["any/any/#keys"]);
    expect(new Set(await inTurn(20, (index) => usedBy(world, keys[index])))).toEqual(new Set([2]));
  }));

test("keys that have left a small legacy shard do not wait for a large one", () =>
  inWorld({ ...conditions, rules: [quota] }, async (world) => {
    for (let from = 0; from < 30_000; from += 1000)
      await chargeAsFirstRelease(world, keysUpTo(1000, from), 1);
    world.change({ roundTripMs: 150 });
    const keys = keysUpTo(20, 90_000);
    const admitted = await inTurn(20, async (index) => [
      (await outcomeOf(world, keys[index])) === "admitted",
      (await chargeAsFirstRelease(world, [keys[index]]))[0][2] === 0,
    ]);
    expect(admitted).toEqual(Array(20).fill([true, true]));
    expect(new Set(await inTurn(20, (index) => usedBy(world, keys[index])))).toEqual(new Set([2]));
  }));

test.each([1, 2, 3, 4, 5, 6])("an upgrade with thin traffic refuses nobody, with seed %i", (seed) =>
  inWorld({ ...PRODUCTION, isolates: 100, seed, rules: [quota, perAddress] }, async (world) => {
    await chargeAsFirstRelease(world, keysUpTo(50));
    const continent = ["enam", "weur", "apac", "sam", "oc", "afr"][seed - 1];
    expect(await outcomeOf(world, "key-1", world.pickIsolate(continent))).toBe("admitted");
    await sleep(60_000);
    for (const address of ["8.8.8.8", "81.2.69.1", "61.1.1.1", "200.1.1.1", "1.128.0.1", "41.0.0.1"]) {
      const startedAtMs = Date.now();
      const [reading] = await chargeAsFirstRelease(world, [address]);
      expect([reading[2], Date.now() - startedAtMs < 1000]).toEqual([0, true]);
    }
    expect(await usedBy(world, "key-1")).toBe(2);
  }),
);

test("a home whose search has failed answers promptly once the legacy shards can hand over", () =>
  inWorld({ ...conditions, rules: [quota, perAddress] }, async (world) => {
    await chargeAsFirstRelease(world, ["a"]);
    let isOld = true;
    intercept(world, withRecords(world)[0], (message) => isOld && message.startsWith('["peer"'));
    expect(await outcomeOf(world, "a")).toBe("admitted");
    await sleep(5_000);
    isOld = false;
    await outcomeOf(world, "81.2.69.1", 1);
    await sleep(1_000);
    const startedAtMs = Date.now();
    expect([await usedBy(world, "a"), Date.now() - startedAtMs < 500]).toEqual([2, true]);
  }));

test("a merge ends, and its parent splits again, when a child has missed its hand-over and split", () =>
  inWorld(
    { ...conditions, isolates: 300, callsPerSecond: 500, overload: "throw", rules: [quota] },
    async (world) => {
      const keys = keysUpTo(1000);
      const answers = [];
      const load = async (seconds, perSecond) => {
        await arrivals(seconds, perSecond, async () => {
          const [atMs, key] = [Date.now(), keys[Math.floor(Math.random() * keys.length)]];
          answers.push({ atMs, key, outcome: await outcomeOf(world, key, world.pickIsolate()) });
        });
        await sleep(1_500);
      };
      await load(3, 900);
      const merging = Promise.withResolvers();
      let failsUntilMs;
      intercept(world, "any/any/#keys.0of8", (message) => {
        if (!message.includes("hand-over")) return false;
        merging.resolve();
        failsUntilMs ??= Date.now() + 5_000;
        return Date.now() < failsUntilMs;
      });
      await merging.promise;
      await sleep(1_100);
      const settledAtMs = Date.now() + 10_000;
      await load(12, 3_400);
      expect(answers.filter(({ atMs, outcome }) => atMs > settledAtMs && outcome !== "admitted")).toEqual([]);
      expect(withRecords(world)).not.toContain("any/any/#keys");
      const used = await inTurn(keys.length, (index) => usedBy(world, keys[index]));
      expect(miscounted(keys, used, answers)).toEqual([]);
    },
  ));

test.each([1, 2, 3, 4, 5, 6])(
  "both releases keep to one limit through an upgrade with kills, with seed %i",
  (seed) =>
    inWorld({ ...PRODUCTION, isolates: 30, seed, rules: [quota, perAddress] }, async (world) => {
      const keys = [...keysUpTo(20), "8.8.8.8", "81.2.69.1", "61.1.1.1", "41.0.0.1"];
      await chargeAsFirstRelease(world, keys, 4, 990);
      world.change({ kills: 0.01 });
      const admitted = keys.map(() => 0);
      await arrivals(8, 100, async () => {
        const index = Math.floor(Math.random() * keys.length);
        const passes =
          Math.random() < 0.5
            ? (await outcomeOf(world, keys[index], world.pickIsolate())) === "admitted"
            : (await chargeAsFirstRelease(world, [keys[index]]).catch(() => []))[0]?.[2] === 0;
        if (passes) admitted[index]++;
      });
      await sleep(2_000);
      expect(Math.max(...admitted)).toBe(10);
    }),
);
