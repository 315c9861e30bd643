import * as fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { LONGEST_WAIT_MS } from "../../src/algorithms/algorithm.ts";
import { MAX_LOG_LIMIT } from "../../src/algorithms/sliding-log.ts";
import { UPSTASH_ALGORITHMS } from "../../src/rules/policy.ts";
import { TICKET_LIFE_MS } from "../../src/stores/store.ts";
import { EXPIRY_MARGIN_MS, LONGEST_CALL_MS, SCRIPT } from "../../src/stores/upstash/lua/script.ts";
import { upstash } from "../../src/upstash.ts";
import { meterOf } from "../support/counter.js";
import { START_MS } from "../support/time.js";
import { startMemory, startUpstash } from "./stores.js";

const charge = (subject, fields) => ({
  kind: "charge",
  subject,
  items: [{ meter: meterOf(fields), cost: 1 }],
});
const remaining = async (store, operation) => (await store.execute([operation]))[0][0].remaining;

test("Lua and TypeScript give equal readings for the same sequences", async () => {
  const [lua, typescript] = [await startUpstash(), startMemory()];
  const amount = fc.oneof(fc.integer({ min: 1, max: 60 }), fc.constantFrom(300, 1e9, 1e14));
  const meter = fc
    .record({
      algorithm: fc.constantFrom(...UPSTASH_ALGORITHMS),
      limit: amount,
      windowMs: fc.constantFrom(100, 7001, 60_000, 30 * 86_400_000, 366 * 86_400_000),
      shadow: fc.nat(5).map((n) => n === 0),
      bucket: fc.record({ burst: amount, warmupMs: fc.constantFrom(undefined, 900, 77_777) }),
      calendar: fc.constantFrom(undefined, { timeZone: "Asia/Tokyo" }, { timeZone: "UTC", billingDay: 31 }),
    })
    .map(({ bucket, calendar, ...fields }) => ({
      ...fields,
      ...{ "token-bucket": bucket, "fixed-window": { calendar } }[fields.algorithm],
    }));
  const operation = fc.record({
    kind: fc.constantFrom(
      ...Array(8).fill("charge"),
      "peek",
      "refund",
      "refund",
      "settle",
      "settle",
      "renew",
      "reset",
      "return",
      "report",
    ),
    chosen: fc.subarray([0, 1, 2], { minLength: 1 }),
    cost: fc.oneof(
      fc.nat(2),
      fc.nat(20),
      fc.constantFrom(1, 1, 1, 999_999_937, 12_345_678_901_234, 1e14 + 1),
    ),
    ticket: fc.option(fc.record({ id: fc.constantFrom("a", "b", "c"), idempotent: fc.boolean() }), {
      freq: 2,
    }),
    stampsAgo: fc.nat(20),
    block: fc.constantFrom(undefined, undefined, 0, 1, 1, 900),
    keepsTimes: fc.constantFrom(true, true, true, undefined),
    terms: fc.constantFrom(undefined, '{"a":"é"}', '{"a":"é"}', '{"a":"\\"}', ""),
  });
  const batch = fc.record({
    gapMs: fc.oneof(
      { weight: 8, arbitrary: fc.nat(40) },
      fc.nat(90_000),
      fc.constantFrom(-30, 0, 3_000_000, 40_000_000),
    ),
    operations: fc.array(operation, { minLength: 1, maxLength: 3 }),
  });
  const mayEmpty = ({ kind }) => ["refund", "settle", "reset", "return"].includes(kind);
  let runs = 0;
  const meters = fc.tuple(meter, meter, meter);
  const property = fc.property(
    meters,
    fc.array(batch, { minLength: 40, maxLength: 60 }),
    async (policies, batches) => {
      const subject = `s${runs++}`;
      const stamps = [];
      let [atMs, latestMs, earliestMs] = [0, 0, 0];
      for (const { gapMs, operations: drawn } of batches) {
        // Only Lua keeps the time of an emptied counter, so the clock never goes back across an emptying.
        atMs = Math.max(atMs + gapMs, earliestMs);
        latestMs = Math.max(latestMs, atMs);
        const operations = drawn.map((one) =>
          atMs < latestMs && mayEmpty(one) ? { ...one, kind: "charge" } : one,
        );
        if (operations.some(mayEmpty)) earliestMs = atMs;
        for (const store of [lua, typescript]) store.at(atMs / 1000);
        const calls = operations.map(({ kind, chosen, cost, ticket, stampsAgo, block, ...varying }) => ({
          kind,
          subject,
          ticket:
            kind === "settle" || kind === "renew"
              ? (ticket ?? { id: "a" })
              : kind === "reset"
                ? undefined
                : (ticket ?? undefined),
          items: chosen.map((index) => ({
            meter: { id: `m${index}`, ...policies[index], ...varying },
            cost,
            block,
            stamp: stamps.at(-1 - stampsAgo),
          })),
        }));
        const expected = await typescript.execute(calls);
        expect(await lua.execute(calls)).toEqual(expected);
        stamps.push(...expected.flat().map(({ stamp, lease }) => lease?.stamp || stamp));
      }
    },
  );
  await fc.assert(property, { numRuns: Number(process.env.RUNS ?? 60), endOnFailure: true });
});

test("they agree on refunds after a token bucket has merged its low marks", async () => {
  const stores = [await startUpstash(), startMemory()];
  const meter = meterOf({ algorithm: "token-bucket", limit: 100, burst: 5000 });
  for (let step = 0; step < 80; step++) {
    const charged = step < 40 ? step : (step * 7) % 40;
    const items = [{ meter, cost: 1 + ((charged * 37) % 90), stamp: START_MS + charged * 1000 }];
    const [lua, typescript] = await Promise.all(
      stores.map(
        (store) =>
          store.at(step) && store.execute([{ kind: step < 40 ? "charge" : "refund", subject: "s", items }]),
      ),
    );
    expect(lua).toEqual(typescript);
  }
});

test("they agree on a window's times through debts, refunds and changes of policy", async () => {
  const [lua, typescript] = [await startUpstash(), startMemory()];
  const step = fc.record({
    gapMs: fc.nat(20),
    kind: fc.constantFrom("report", "report", "report", "charge", "refund"),
    cost: fc.integer({ min: 1, max: 3 }),
    stampAgoMs: fc.nat(2200),
    policy: fc.nat(299).map((n) => (n === 0 ? { limit: 900 } : { limit: 31, keepsTimes: true })),
  });
  let atMs = 0;
  for (const { gapMs, kind, cost, stampAgoMs, policy } of await fc.sample(step, {
    numRuns: 900,
    unbiased: true,
  })) {
    atMs += gapMs;
    for (const store of [lua, typescript]) store.at(atMs / 1000);
    const meter = meterOf({ windowMs: 1000, ...policy });
    const calls = [{ kind, subject: "s", items: [{ meter, cost, stamp: START_MS + atMs - stampAgoMs }] }];
    expect(await lua.execute(calls)).toEqual(await typescript.execute(calls));
  }
});

test.each([[undefined], [[[START_MS - 50_000, 1]]], [[[START_MS - 50_000, 9]]], [[[START_MS - 70_000, 3]]]])(
  "Lua counts a stored cost from its latest time when the times are %j",
  async (times) => {
    const store = await startUpstash();
    const state = { atMs: START_MS, previous: 3, current: 0, times };
    await store.redis.send(["SET", "edgelimit:1:a m", JSON.stringify(state)]);
    const [[{ waitMs }]] = await store.execute([charge("a", { limit: 2, keepsTimes: true })]);
    expect(waitMs).toBe(59_999);
  },
);

describe("billing and storage", () => {
  async function commandsFor(store, operations) {
    await store.redis.send(["CONFIG", "RESETSTAT"]);
    await store.execute(operations);
    const counts = (await store.redis.send(["INFO", "commandstats"])).matchAll(/cmdstat_(\w+):calls=(\d+)/g);
    return Object.fromEntries(Array.from(counts, ([, name, calls]) => [name, Number(calls)]));
  }

  test.each(UPSTASH_ALGORITHMS)(
    "%s takes three commands to admit, alone or in a batch, and two to refuse",
    async (algorithm) => {
      const store = await startUpstash();
      const operation = charge("a", { algorithm });
      await store.execute([operation]);
      expect(await commandsFor(store, [operation])).toEqual({ evalsha: 1, mget: 1, set: 1 });
      expect(await commandsFor(store, Array(8).fill(operation))).toEqual({ evalsha: 1, mget: 1, set: 1 });
      expect(await commandsFor(store, [operation])).toEqual({ evalsha: 1, mget: 1 });
    },
  );

  test("every key expires soon after it stops counting", async () => {
    const store = await startUpstash();
    await store.execute(
      UPSTASH_ALGORITHMS.map((algorithm) => ({ ...charge(algorithm, { algorithm }), ticket: { id: "t" } })),
    );
    const keys = await store.redis.send(["KEYS", "*"]);
    expect(keys).toHaveLength(8);
    for (const key of keys) {
      const lifeMs = await store.redis.send(["PTTL", key]);
      expect(lifeMs).toBeGreaterThan(0);
      expect(lifeMs).toBeLessThanOrEqual((key.includes("#") ? 3_600_000 : 120_000) + EXPIRY_MARGIN_MS);
    }
  });

  test.each([
    ["exact times live as long as the formula counts them", { keepsTimes: true }, 120_000],
    ["a huge debt lives for the longest wait", { algorithm: "token-bucket" }, LONGEST_WAIT_MS],
  ])("%s", async (_name, fields, lifeMs) => {
    const store = await startUpstash();
    await store.execute([{ kind: "report", subject: "a", items: [{ meter: meterOf(fields), cost: 1e14 }] }]);
    const leftMs = await store.redis.send(["PTTL", "edgelimit:1:a m"]);
    expect(leftMs).toBeGreaterThan(lifeMs - 20_000);
    expect(leftMs).toBeLessThanOrEqual(lifeMs + EXPIRY_MARGIN_MS);
  });

  test("a batch may hold more keys than Lua passes to one command", async () => {
    const store = await startUpstash();
    const items = Array.from({ length: 40 }, (_, index) => ({
      meter: meterOf({ id: `m${index}` }),
      cost: 1,
    }));
    const operations = Array.from({ length: 256 }, (_, index) => ({
      kind: "charge",
      subject: `s${index}`,
      items,
    }));
    await store.execute(operations);
    expect(new Set((await store.execute(operations)).flat().map((reading) => reading.remaining))).toEqual(
      new Set([8]),
    );
  });

  test("opens what format 1 stored", async () => {
    const store = await startUpstash();
    const states = {
      "sliding-window": { previous: 1, current: 2 },
      "sliding-log": { used: 3, entries: [[START_MS, 3]] },
      "fixed-window": { endMs: START_MS + 60_000, used: 3 },
      "token-bucket": { deficit: 180_000, startMs: START_MS, marks: [[START_MS, 0]] },
    };
    for (const [algorithm, state] of Object.entries(states)) {
      await store.redis.send(["SET", "edgelimit:1:a m", JSON.stringify({ atMs: START_MS, ...state })]);
      expect(await remaining(store, charge("a", { algorithm }))).toBe(6);
    }
  });

  test("the script locks only its keys, and the bridge holds it to them", async () => {
    const { redis } = await startUpstash();
    const [flag] = SCRIPT.split("\n");
    const body = JSON.stringify(["EVAL", `${flag}\nreturn redis.call("MGET", "a", "b")`, 1, "a"]);
    const reply = await fetch(redis.url, {
      method: "POST",
      body,
      headers: { authorization: `Bearer ${redis.token}` },
    });
    expect([flag, await reply.text()]).toEqual([
      "#!lua flags=allow-key-locking",
      expect.stringContaining("undeclared key"),
    ]);
  });
});

describe("a small Lua stack", () => {
  test.each(['table.concat(list, ",")', "unpack(list)"])(
    "the bridge fails %s on a long list",
    async (call) => {
      const { redis } = await startUpstash();
      const script = `${SCRIPT.split("\n")[0]}\nlocal list = {} for i = 1, 301 do list[i] = i end return ${call}`;
      const reply = await fetch(redis.url, {
        method: "POST",
        body: JSON.stringify(["EVAL", script, 0]),
        headers: { authorization: `Bearer ${redis.token}` },
      });
      expect(await reply.text()).toContain("registry overflow");
    },
  );

  test("the longest log is stored, and read back in a reply", async () => {
    const store = await startUpstash();
    const used = MAX_LOG_LIMIT - 1;
    const entries = Array.from({ length: used }, (_, index) => [START_MS - used + index, 1]);
    await store.redis.send(["SET", "edgelimit:1:a m", JSON.stringify({ atMs: START_MS, used, entries })]);
    const operation = charge("a", { algorithm: "sliding-log", limit: MAX_LOG_LIMIT });
    const [[{ state }]] = await store.execute([{ ...operation, kind: "report" }]);
    expect(state.entries).toEqual([...entries, [START_MS, 1]]);
    expect(JSON.parse(await store.redis.send(["GET", "edgelimit:1:a m"]))).toEqual(state);
    expect(await store.execute([operation])).toMatchObject([[{ outcome: "wait" }]]);
  });

  test("one operation may have a ticket for 2,000 rules", async () => {
    const store = await startUpstash();
    const items = Array.from({ length: 2000 }, (_, index) => ({
      meter: meterOf({ id: `m${index}` }),
      cost: 1,
    }));
    for (const [kind, left] of [
      ["charge", 9],
      ["refund", 10],
    ]) {
      const [readings] = await store.execute([{ kind, subject: "a", items, ticket: { id: "t" } }]);
      expect(readings.map((reading) => reading.remaining)).toEqual(Array(2000).fill(left));
    }
  });
});

describe("a script that runs late", () => {
  test.each(UPSTASH_ALGORITHMS)("finds a %s key for as long as its answer can arrive", async (algorithm) => {
    const store = await startUpstash();
    const [[{ resetMs }]] = await store.execute([charge("a", { algorithm })]);
    expect(await store.redis.send(["PTTL", "edgelimit:1:a m"])).toBeGreaterThan(resetMs + LONGEST_CALL_MS);
  });

  test.each(UPSTASH_ALGORITHMS)("does not shorten the life of a %s key", async (algorithm) => {
    const store = await startUpstash();
    const endsMs = [];
    for (const second of [70, 50]) {
      store.at(second);
      await store.execute([charge("a", { algorithm })]);
      endsMs.push(await store.redis.send(["PEXPIRETIME", "edgelimit:1:a m"]));
    }
    expect(endsMs[1]).toBeGreaterThanOrEqual(endsMs[0]);
  });

  test.each(UPSTASH_ALGORITHMS)(
    "cannot spend a past window again once a %s is emptied",
    async (algorithm) => {
      const store = await startUpstash();
      const operation = charge("a", { algorithm, limit: 1, windowMs: 5000 });
      const outcomeAt = async (second, fields) => {
        store.at(second);
        return (await store.execute([{ ...operation, ...fields }]))[0][0].outcome;
      };
      const ticket = { id: "t" };
      expect(await outcomeAt(1)).toBe("admitted");
      expect(await outcomeAt(21, { ticket })).toBe("admitted");
      await outcomeAt(21, { kind: "refund", ticket });
      // The late charge counts at second 21, so it leaves no room then.
      expect([await outcomeAt(2), await outcomeAt(21)]).toEqual(["admitted", "wait"]);
    },
  );

  test("does not shorten the life of a ticket", async () => {
    const store = await startUpstash();
    const operation = { ...charge("a"), ticket: { id: "t" } };
    for (const [second, kind] of [
      [20, "charge"],
      [0, "renew"],
    ]) {
      store.at(second);
      await store.execute([{ ...operation, kind }]);
    }
    store.at(TICKET_LIFE_MS / 1000 + 10);
    expect(await store.execute([{ ...operation, kind: "settle" }])).toMatchObject([
      [{ outcome: "admitted" }],
    ]);
  });
});

describe("a flood", () => {
  test("calls past the rate wait, and are answered long after storeTimeout", async () => {
    const { redis } = await startUpstash();
    const store = upstash({ UPSTASH_REDIS_REST_URL: redis.url, UPSTASH_REDIS_REST_TOKEN: redis.token }, 20);
    const operation = charge("a", { algorithm: "sliding-log" });
    await store.execute("", [operation]);
    redis.throttle = { commandsPerSecond: 10 };
    const startMs = performance.now();
    const results = await Promise.all(Array.from({ length: 5 }, () => store.execute("", [operation])));
    expect(performance.now() - startMs).toBeGreaterThan(390);
    expect(results.map(([[reading]]) => reading.remaining).sort()).toEqual([4, 5, 6, 7, 8]);
  });

  test("a call that would wait too long is refused", async () => {
    const store = await startUpstash();
    await store.execute([charge("a")]);
    store.redis.throttle = { commandsPerSecond: 0.01, maxWaitMs: 1000 };
    expect(await remaining(store, charge("a"))).toBe(8);
    await expect(store.execute([charge("a")])).rejects.toMatchObject({ overloaded: true });
  });

  test.each([
    ["rate-limited", "throttling", true],
    ["http-429", "throttling", true],
    ["connections", "too many connections", true],
    ["quota", "quota is spent", false],
    ["budget", "budget is spent", false],
  ])("the refusal %s is named", async (refusal, cause, overloaded) => {
    const store = await startUpstash();
    store.redis.refusal = refusal;
    const error = await store.execute([charge("a")]).catch((thrown) => thrown);
    expect(error).toMatchObject({ message: expect.stringContaining(cause), overloaded });
    store.redis.refusal = undefined;
    expect(await remaining(store, charge("a"))).toBe(9);
  });

  test("the cap on subrequests is named as Cloudflare's", async () => {
    const store = await startUpstash();
    const spy = vi.spyOn(globalThis, "fetch").mockRejectedValue(new Error("Too many subrequests."));
    onTestFinished(() => spy.mockRestore());
    const error = await store.execute([charge("a")]).catch((thrown) => thrown);
    expect(error).toMatchObject({ message: expect.stringContaining("Cloudflare"), overloaded: true });
  });

  test.each([
    [400, "ERR user_script:1: too many results to unpack"],
    [400, "ERR Error running script: ERR Your database has been temporarily rate-limited"],
    [400, "ERR DB capacity quota exceeded"],
    [400, "WRONGTYPE at edgelimit:1:global concurrent"],
    [429, "ERR max daily request limit exceeded"],
    [503, "Service Unavailable"],
  ])("%i %s is not overload", async (status, error) => {
    const store = await startUpstash();
    store.redis.intercept = async (response) => response.writeHead(status).end(JSON.stringify({ error }));
    await expect(store.execute([charge("a")])).rejects.toMatchObject({ overloaded: false });
  });
});

describe("faults", () => {
  test("after SCRIPT FLUSH both requests are counted", async () => {
    const store = await startUpstash();
    await store.execute([charge("a")]);
    await store.redis.send(["SCRIPT", "FLUSH"]);
    expect(await remaining(store, charge("a"))).toBe(8);
  });

  test.each([
    ["a lost reply", (response) => response.destroy()],
    [
      "an error, for a key with NOSCRIPT in its name",
      (response) => response.writeHead(400).end('{"error":"ERR late"}'),
    ],
  ])("%s is charged once", async (_name, spoil) => {
    const store = await startUpstash();
    await store.execute([charge("noscript")]);
    store.redis.intercept = (response, run) => run().then(() => spoil(response));
    await expect(store.execute([charge("noscript")])).rejects.toThrow("Upstash failed");
    store.redis.intercept = undefined;
    expect(await remaining(store, charge("noscript"))).toBe(7);
  });

  test("a bad token is named", async () => {
    const store = await startUpstash({ token: "wrong" });
    await expect(store.execute([charge("a")])).rejects.toThrow("Check UPSTASH_REDIS_REST_TOKEN");
  });

  test("a reply that never comes is an error", async () => {
    const store = await startUpstash({ timeoutMs: 20 });
    store.redis.intercept = async () => true;
    await expect(store.execute([charge("a")])).rejects.toMatchObject({
      message: expect.stringContaining("no answer came within 20 ms"),
      overloaded: false,
    });
  });

  test("each bad reply has a cause, and none quotes a key", async () => {
    const store = await startUpstash();
    const replies = [
      [400, '{"error":"ERR max requests limit exceeded. Limit: 500000, Usage: 500000"}', "quota is spent"],
      [400, '{"error":"WRONGTYPE at edgelimit:1:ip:192.0.2.1 m"}', "WRONGTYPE"],
      [502, "<html>ip:192.0.2.1</html>", "not JSON"],
      ...[null, 7, "[]", "[[]]", "[[[1,2]]]", '[[["1",0,0,0,0]]]', "{"].map((result) => [
        200,
        JSON.stringify({ result }),
        "not the script's",
      ]),
    ];
    for (const [status, body, cause] of replies) {
      store.redis.intercept = async (response) => response.writeHead(status).end(body);
      const { message } = await store.execute([charge("ip:192.0.2.1")]).catch((error) => error);
      expect(message).toContain(cause);
      expect(message).not.toContain("192.0.2.1");
    }
  });
});
