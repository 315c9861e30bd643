import { afterEach, describe, expect, test, vi } from "vitest";
import { sleep } from "../../bench/simulation/clock.ts";
import { peakUse } from "../../bench/simulation/peak-use.ts";
import { arrivals, inWorld } from "../../bench/simulation/world.ts";
import { readRules } from "../../src/config/rules-file.ts";
import { Timetable } from "../../src/limiter/counters/timetable.ts";
import { Deployment } from "../../src/runtime/deployment.ts";

const seed = Number(process.env.SEED ?? 1);
const headers = { "cf-connecting-ip": "192.0.2.1" };

/** By now every isolate holds a schedule of full length. */
const EVENT_MS = 9_300;

afterEach(() => vi.restoreAllMocks());

describe.each(["sliding-window", "fixed-window", "token-bucket"])("a crowded %s", (algorithm) => {
  const site = (fields) => [{ name: "site", key: "global", algorithm, limit: 1000, window: "1s", ...fields }];
  const peak = (admissions, limit) => peakUse(admissions, { algorithm, limit, windowMs: 1000 });

  /** Offers 2,000 requests a second to 200 isolates, a tenth of them for /checkout. */
  async function run({ fields, seconds = 14, event }) {
    const schedules = vi.spyOn(Timetable.prototype, "add");
    const answers = [];
    const options = { seed, isolates: 200, roundTripMs: 20, callsPerSecond: 500, rules: site(fields) };
    await inWorld(options, (world) =>
      Promise.all([
        arrivals(seconds, 2000, async () => {
          const path = Math.random() < 0.1 ? "/checkout" : "/";
          answers.push({ ...(await world.send(world.pickIsolate(), { headers, path })), path });
        }),
        sleep(EVENT_MS).then(() => event?.(world)),
      ]),
    );
    const admissions = answers.filter(({ admitted }) => admitted);
    const between = (fromMs, untilMs = Number.POSITIVE_INFINITY) =>
      admissions.filter(({ atMs }) => atMs >= fromMs && atMs < untilMs);
    return { answers, admissions, between, schedules: schedules.mock.calls.length };
  }

  /** Changes the limit as live rules do: in isolates that go on running. */
  function runWithNewLimit(limit) {
    const started = vi.spyOn(Deployment.prototype, "replace");
    const event = () => {
      for (const deployment of new Set(started.mock.contexts)) deployment.replace(readRules(site({ limit })));
    };
    return run({ seconds: 18, event });
  }

  test("keeps a priority's share for it", async () => {
    const priorities = [{ match: { path: "/checkout" }, keep: "30%" }];
    const { answers, admissions, schedules } = await run({ fields: { priorities } });
    const others = admissions.filter(({ path }) => path === "/");
    const checkouts = answers.filter(({ path }) => path === "/checkout");
    expect(schedules).toBeGreaterThan(200);
    expect(peak(admissions, 1000)).toBeLessThanOrEqual(1000);
    expect(peak(others, 1000)).toBeLessThanOrEqual(700);
    expect(others.length).toBeGreaterThan(14 * 330);
    // Blocks for others are booked ahead, and can leave a bucket too little for checkouts that go to the object.
    const mostRefused = algorithm === "token-bucket" ? 0.1 : 0.02;
    expect(admissions.length - others.length).toBeGreaterThan(checkouts.length * (1 - mostRefused));
  });

  test("keeps its bookings when the object is evicted", async () => {
    const event = (world) => {
      for (const object of world.objects.byName.values()) object.kill();
    };
    const { admissions, between, schedules } = await run({ seconds: 18, event });
    expect(schedules).toBeGreaterThan(200);
    expect(peak(admissions, 1000)).toBeLessThanOrEqual(1000);
    expect(between(10_000, 18_000).length).toBeGreaterThan(8 * 800);
  });

  test("gives at most one more limit after a reset", async () => {
    const event = (world) =>
      world.invoke(0, async (runtime, context) => {
        const visit = runtime.visit({
          url: "https://example.com/",
          method: "GET",
          headers: new Headers(headers),
        });
        await runtime.reset((await runtime.selector.select(visit, context)).checks, context);
      });
    const { admissions, between } = await run({ event });
    expect(peak(admissions, 1000)).toBeLessThanOrEqual(2000);
    expect(peak(between(11_000), 1000)).toBeLessThanOrEqual(1000);
    expect(between(10_000, 14_000).length).toBeGreaterThan(4 * 800);
  });

  test("obeys a lowered limit at once, and shuts nobody out meanwhile", async () => {
    const { between } = await runWithNewLimit(400);
    expect(peak(between(EVENT_MS + 100), 400)).toBeLessThanOrEqual(400);
    expect(between(11_000, 17_000).length).toBeGreaterThan(6 * 300);
  });

  test("admits no less after its limit is raised, and no more than the new one", async () => {
    const { admissions, between } = await runWithNewLimit(1200);
    expect(peak(admissions, 1200)).toBeLessThanOrEqual(1200);
    expect(between(10_000, 18_000).length).toBeGreaterThan(8 * 870);
  });

  test("holds 10 a second", async () => {
    const { admissions } = await run({ fields: { limit: 10 }, seconds: 10 });
    expect(peak(admissions, 10)).toBeLessThanOrEqual(10);
    expect(admissions.length).toBeGreaterThan(85);
  });
});
