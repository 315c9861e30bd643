import { describe, expect, test } from "vitest";
import { elapsedMs, sleep as pause } from "../../bench/simulation/clock.ts";
import { peakUse } from "../../bench/simulation/peak-use.ts";
import { PRODUCTION } from "../../bench/simulation/platform.ts";
import { step } from "../../bench/simulation/scenarios.ts";
import { Clients } from "../../bench/simulation/visitors.ts";
import { arrivals, inWorld } from "../../bench/simulation/world.ts";
import { sleep } from "../../src/limiter/background.ts";
import { continentOf } from "../../src/stores/continents.ts";
import { CounterShard } from "../../src/stores/durable-object/counter-shard.ts";

const ACTIONS = {
  read: ({ ctx }) => ctx.storage.kv.get("count") ?? 0,
  write({ ctx }) {
    const count = (ctx.storage.kv.get("count") ?? 0) + 1;
    ctx.storage.kv.put("count", count);
    return count;
  },
  remember: (object) => ++object.remembered,
  writeLater: (object) => void setTimeout(() => ACTIONS.write(object), 15_000),
  setAlarm: ({ ctx }) => ctx.storage.setAlarm(Date.now() + 3_600_000),
  deleteAll: ({ ctx }) => ctx.storage.deleteAll(),
  writeAndForward(object) {
    ACTIONS.write(object);
    return object.env.COUNTERS.getByName("other").execute("write");
  },
  nest(object) {
    const { storage } = object.ctx;
    storage.transactionSync(() => {
      ACTIONS.write(object);
      const failing = () => storage.transactionSync(() => ACTIONS.write(object) + object.missing.field);
      expect(failing).toThrow(TypeError);
    });
  },
};

class TestObject {
  remembered = 0;

  constructor(ctx, env) {
    this.ctx = ctx;
    this.env = env;
  }

  execute(action) {
    return ACTIONS[action](this);
  }

  alarm() {
    ACTIONS.write(this);
  }
}

const inTestWorld = (options, script) =>
  inWorld({ rules: [], isolates: 1, roundTripMs: 20, objectClass: TestObject, ...options }, script);
const call = (world, action, name = "one", options = undefined) =>
  world.objects.envOn("enam").COUNTERS.getByName(name, options).execute(action);
const read = (env) => env.COUNTERS.getByName("one").execute("read");
const times = (count, make) => Array.from({ length: count }, make);
const violationsIn = (world) => Object.fromEntries(Object.entries(world.violations).filter(([, n]) => n > 0));

async function durationMs(work) {
  const startMs = elapsedMs();
  await work();
  return elapsedMs() - startMs;
}

describe("a request", () => {
  test.each([
    [29_999, true, true, {}],
    [30_001, true, false, { cutOffAfter30s: 1 }],
    [1, false, false, { cutOffAtResponse: 1 }],
  ])("with %i ms of work left, under waitUntil: %s, finishes it: %s", (ms, isKept, finishes, violations) =>
    inTestWorld({}, async (world) => {
      let finished = false;
      await world.invoke(0, (_, context) => {
        const work = sleep(ms).then(() => (finished = true));
        if (isKept) context.waitUntil(work);
      });
      await pause(60_000);
      expect([finished, violationsIn(world)]).toEqual([finishes, violations]);
    }),
  );

  test("owns what follows its await, even if another request resolves the promise", () =>
    inTestWorld({}, async (world) => {
      const shared = Promise.withResolvers();
      const waiting = world.invoke(0, () => shared.promise.then(() => sleep(100)).then(() => "done"));
      await world.invoke(0, () => sleep(5).then(shared.resolve));
      expect([await waiting, violationsIn(world)]).toEqual(["done", {}]);
    }));

  test("may make 1,000 calls", () =>
    inTestWorld({}, async (world) => {
      await world.invoke(0, async (_runtime, _context, env) => {
        for (let count = 0; count < 1000; count++) await read(env);
        await expect(read(env)).rejects.toThrow("Too many subrequests");
      });
      expect(violationsIn(world)).toEqual({ tooManySubrequests: 1 });
    }));

  test("has six calls open at once", () =>
    inTestWorld({ roundTripMs: 0 }, async (world) => {
      const together = (count) =>
        durationMs(() =>
          world.invoke(0, (_runtime, _context, env) => Promise.all(times(count, () => read(env)))),
        );
      expect([await together(6), await together(7), await together(13)]).toEqual([2, 4, 6]);
      expect(violationsIn(world)).toEqual({ queuedForConnection: 2 });
    }));

  test("that is killed never cleans up, though its call arrives", () =>
    inTestWorld({}, async (world) => {
      let cleanedUp = false;
      const response = world.invoke(0, (_runtime, _context, env) =>
        env.COUNTERS.getByName("one")
          .execute("write")
          .finally(() => (cleanedUp = true)),
      );
      world.replaceIsolate(0);
      await pause(1000);
      expect([await response, cleanedUp, await call(world, "read")]).toEqual([undefined, false, 1]);
    }));
});

describe("an object", () => {
  const flood = (overload, action) =>
    inTestWorld(
      { ...PRODUCTION, hasGeography: false, roundTripMs: 0, firstUseMs: 0, overload },
      async (world) => {
        const failures = new Set();
        const fail = (error) => failures.add(`${error.overloaded} after ${Math.floor(elapsedMs() / 1000)} s`);
        await Promise.all(times(6000, () => call(world, action).catch(fail)));
        const { calls, overloadedCalls } = world.objects.census().usage;
        return [calls - overloadedCalls, ...failures];
      },
    );

  test.each([
    ["throw", "write", 500, 0],
    ["throw", "read", 1000, 0],
    ["queue", "write", 2500, 5],
    ["queue", "read", 5000, 5],
  ])(
    "that will %s, given 6,000 calls to %s, serves %i and fails after %i s",
    async (model, action, served, s) => {
      expect(await flood(model, action)).toEqual([served, `true after ${s} s`]);
    },
  );

  test("is slow at its first use, and holds a reply until its write is confirmed", () =>
    inTestWorld({ roundTripMs: 0, firstUseMs: 200, confirmWriteMs: 10 }, async (world) => {
      const timed = (action) => durationMs(() => call(world, action));
      expect([await timed("read"), await timed("read"), await timed("write")]).toEqual([202, 2, 12]);
    }));

  test.each([
    [undefined, 30],
    ["eeur", 90],
    ["apac", 180],
  ])("created with the hint %s is %i ms from North America", (locationHint, roundTripMs) =>
    inTestWorld({ hasGeography: true }, async (world) => {
      await call(world, "read", "one", { locationHint });
      let totalMs = 0;
      for (let count = 0; count < 200; count++) totalMs += await durationMs(() => call(world, "read"));
      expect(totalMs / 200 / roundTripMs).toBeCloseTo(1.02, 1);
    }),
  );

  test("loses its memory after 10 s idle, unless a timer keeps it awake and billed", () =>
    inTestWorld({}, async (world) => {
      const rememberAfter = (ms) => pause(ms).then(() => call(world, "remember"));
      expect([await rememberAfter(1), await rememberAfter(9900), await rememberAfter(10_000)]).toEqual([
        1, 2, 1,
      ]);
      await call(world, "writeLater");
      expect([await rememberAfter(20_000), world.objects.census().usage.awakeMs]).toEqual([2, 15_000]);
    }));

  test("loses its timers when it is killed", () =>
    inTestWorld({}, async (world) => {
      await call(world, "writeLater");
      world.objects.byName.get("one").kill();
      await pause(20_000);
      expect(await call(world, "read")).toBe(0);
    }));

  test.each([
    ["call", 0, 0],
    ["unconfirmed", 0, 0],
    ["confirmed", 1, 0],
    ["sent", 1, 1],
    ["reply", 1, 1],
  ])("killed at the step %s keeps %i writes, and has sent %i calls", (chosen, kept, sent) => {
    const killsAt = ({ object, kind }) => object === "one" && kind === chosen;
    return inTestWorld({ confirmWriteMs: 10, killsAt }, async (world) => {
      await expect(call(world, "writeAndForward")).rejects.toThrow("reset");
      await pause(1000);
      world.change({ killsAt: undefined });
      expect([await call(world, "read"), await call(world, "read", "other")]).toEqual([kept, sent]);
    });
  });

  test.each(["lostReplies", "evictions"])(
    "under %s does the work, and its caller gets an error",
    (condition) =>
      inTestWorld({ [condition]: 1 }, async (world) => {
        await expect(call(world, "write")).rejects.toMatchObject({ retryable: true });
        world.change({ [condition]: 0 });
        expect(await call(world, "read")).toBe(1);
      }),
  );

  test("runs its alarm on time, and again if it was killed", () =>
    inTestWorld({ confirmWriteMs: 10 }, async (world) => {
      await call(world, "setAlarm");
      world.change({ killsAt: ({ kind }) => kind === "unconfirmed" });
      await pause(3_601_000);
      world.change({ killsAt: undefined });
      expect(await call(world, "read")).toBe(0);
      await pause(60_000);
      expect([await call(world, "read"), world.objects.census().usage.alarmsRun]).toEqual([1, 2]);
    }));

  test("rolls back only the inner transaction, and holds no storage after deleteAll", () =>
    inTestWorld({}, async (world) => {
      await call(world, "nest");
      expect([await call(world, "read"), world.objects.census().holdingStorage]).toEqual([1, 1]);
      await call(world, "deleteAll");
      expect([await call(world, "read"), world.objects.census().holdingStorage]).toEqual([0, 0]);
    }));
});

describe("the scenarios", () => {
  test.each([
    ["fixed-window", 10],
    ["sliding-window", 19],
    ["sliding-log", 20],
    ["token-bucket", 18],
  ])("measure two bursts of ten around a boundary, under %s, as %i", (algorithm, peak) => {
    const admissions = [900, 1100].flatMap((atMs) => times(10, () => ({ atMs, waitedMs: 0 })));
    expect(peakUse(admissions, { algorithm, limit: 10, windowMs: 1000 })).toBe(peak);
  });

  test("give visitors addresses on their own continents", () =>
    inTestWorld({}, async () => {
      const clients = new Clients().several(2000);
      const found = clients.map(({ headers }) => continentOf(headers["cf-connecting-ip"]));
      expect(found).toEqual(clients.map(({ continent }) => continent));
      expect(found.filter((continent) => continent === "weur").length / 2000).toBeCloseTo(0.3, 1);
    }));

  const small = { perSecond: 200, seconds: 12, isolates: 20, addresses: 1000, spentQuotas: 4 };

  test("pass a light step", async () => {
    expect((await step(small)).missed).toEqual([]);
  });

  test("fail a store that forgets its counts", async () => {
    class Forgetful extends CounterShard {
      async execute(message) {
        const reply = await super.execute(message);
        if (elapsedMs() > 15_000) await this.ctx.storage.deleteAll();
        return reply;
      }
    }
    const { missed } = await step({ ...small, objectClass: Forgetful, evictions: 0.05 });
    expect(missed).toEqual(expect.arrayContaining(["logins are never over", "quotas are never over"]));
  });
});

describe("the limiter", () => {
  const visitor = { headers: { "cf-connecting-ip": "192.0.2.1" } };

  test("under eventual, with a busy key and a distant store, has no work cut off", () => {
    const rules = [{ name: "r", limit: 1e9, window: "1s", consistency: "eventual" }];
    return inWorld({ rules, isolates: 1, roundTripMs: 60, confirmWriteMs: 50 }, async (world) => {
      await arrivals(60, 200, () => world.send(0, visitor));
      await pause(40_000);
      expect(violationsIn(world)).toEqual({});
      expect(world.objects.census().usage.calls).toBeGreaterThan(500);
    });
  });

  test("sends a lone check at once, after a request was killed with a batch under way", () => {
    const rules = [{ name: "r", algorithm: "sliding-log", limit: 20, window: "1m" }];
    return inWorld({ rules, isolates: 1, roundTripMs: 0 }, async (world) => {
      const waitedMs = async () => (await world.send(0, visitor)).waitedMs;
      await waitedMs();
      const aloneMs = await waitedMs();
      const killed = await world.invoke(0, (runtime, context) => {
        void world.decide(runtime, context, visitor);
        return pause(1).then(() => context.kill());
      });
      // While that batch still counts as under way, a check waits for others to join it.
      expect([killed, await waitedMs()]).toEqual([undefined, aloneMs + 1]);
      await pause(15_000);
      expect(await waitedMs()).toBe(aloneMs);
    });
  });
});
