// The six promises, checked from what the origin received. ROUNDS=200 makes it a long run.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { seededRandom } from "../../bench/random.ts";
import { atOnce, inTurn } from "../support/time.js";
import { startWorld } from "../support/world.js";

const ROUNDS = Number(process.env.ROUNDS ?? 8);
const TIMEOUT_MS = 60_000 + ROUNDS * 2000;
const ISOLATES = 8;
const random = seededRandom(Number(process.env.SEED ?? 1));
const below = (count) => Math.floor(random() * count);

const pathsAt = (...worlds) => worlds.flatMap(({ origin }) => origin.received.map(({ url }) => url));

test("through delay, overload, lost replies, evictions and kill -9, no limit is passed", {
  timeout: TIMEOUT_MS,
}, async () => {
  const persist = mkdtempSync(join(tmpdir(), "edgelimit-"));
  onTestFinished(() => rmSync(persist, { recursive: true }));
  const lasting = { window: "30d" };
  const limits = { exact: 10 * ROUNDS, leased: 40 * ROUNDS };
  const rules = [
    { name: "exact", match: { path: "/exact/*" }, algorithm: "sliding-log", limit: limits.exact, ...lasting },
    {
      name: "leased",
      match: { path: "/leased/*" },
      key: "global",
      algorithm: "fixed-window",
      limit: limits.leased,
      ...lasting,
    },
  ];
  const answers = new Map();
  const worlds = [];

  function send(world, round, index) {
    const client = below(4);
    const path = `/${index % 2 ? `exact/${client}` : "leased"}/${round}-${index}`;
    const status = world
      .status(path, { isolate: below(ISOLATES), ip: `192.0.2.${client}` })
      .catch(() => "cut off");
    return status.then((value) => answers.set(path, value).get(path));
  }

  for (let round = 0; round < ROUNDS; round++) {
    if (round % 3 === 0)
      worlds.push(await startWorld({ rules, isolates: ISOLATES, persist, settings: { storeTimeout: "2s" } }));
    const world = worlds.at(-1);
    await world.at(round * 60);
    await world.runClock();
    await world.control("setConditions", {
      roundTripMs: 5,
      callsPerSecond: 100,
      lostReplies: 0.03,
      evictions: 0.03,
    });
    await inTurn(5, (wave) => atOnce(32, (index) => send(world, round, wave * 32 + index)));
    if (round % 3 !== 2) continue;
    await world.control("setConditions", {});
    // Each connection sends until it is cut off, so the kill falls among requests at every stage.
    const killAfter = answers.size + 20;
    const underWay = Array.from({ length: 16 }, async (_, connection) => {
      for (
        let sent = 1;
        sent < 500 && (await send(world, round, sent * 1001 + connection)) !== "cut off";
        sent++
      );
    });
    await vi.waitUntil(() => answers.size > killAfter, { interval: 1, timeout: 10_000 });
    execFileSync("pkill", ["-9", "-P", `${process.pid}`, "workerd"]);
    await Promise.all(underWay);
    await world.stop();
  }

  const received = pathsAt(...worlds);
  const under = (prefix) => received.filter((path) => path.startsWith(prefix)).length;
  for (const [prefix, limit] of [
    ["/leased/", limits.leased],
    ...[0, 1, 2, 3].map((n) => [`/exact/${n}/`, limits.exact]),
  ]) {
    expect(under(prefix), prefix).toBeLessThanOrEqual(limit);
    expect(under(prefix), prefix).toBeGreaterThan(limit / 2);
  }
  expect(new Set(received).size).toBe(received.length);
  const seen = new Set(received);
  const wrong = [...answers].filter(
    ([path, status]) => status !== "cut off" && seen.has(path) !== (status === 200),
  );
  expect(wrong).toEqual([]);
  expect([...new Set(answers.values())].sort()).toEqual([200, 429, 503, "cut off"]);
});

test("at a distance, refusals are free, Retry-After is true, and idle state goes away", async () => {
  const rules = [
    { name: "user", algorithm: "sliding-window", limit: 5, window: "1m" },
    { name: "site", key: "global", limit: 1000, window: "1m", algorithm: "sliding-log" },
  ];
  const world = await startWorld({ rules, isolates: ISOLATES });
  await world.control("setConditions", { roundTripMs: 5 });
  const responses = await atOnce(120, (index) =>
    world.send("/", { isolate: below(ISOLATES), ip: `192.0.2.${index % 4}` }),
  );
  expect([pathsAt(world).length, (await world.call("peek", { rule: "site" })).remaining]).toEqual([20, 980]);

  const waits = new Set(
    responses.filter(({ status }) => status === 429).map(({ headers }) => headers["retry-after"]),
  );
  expect(waits).toEqual(new Set(["72"]));
  await world.at(71);
  expect(await atOnce(ISOLATES, (isolate) => world.status("/", { isolate }))).toEqual(
    Array(ISOLATES).fill(429),
  );
  await world.at(72);
  expect(await world.status("/", { isolate: below(ISOLATES) })).toBe(200);

  await world.at(2000);
  await world.control("runDueAlarms");
  expect((await world.control("dump")).filter(({ pages }) => pages)).toEqual([]);
});
