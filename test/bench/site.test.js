import { describe, expect, test } from "vitest";
import { continentOfIsolate } from "../../bench/simulation/geography.ts";
import { figuresOf } from "../../bench/site/figures.ts";
import { generatedVisits, withGreedyClients } from "../../bench/site/generated-visits.ts";
import { limitsOn } from "../../bench/site/limits.ts";
import { judge } from "../../bench/site/oracle.ts";
import { overlay } from "../../bench/site/overlay.ts";
import { run } from "../../bench/site/run.ts";
import { SYSTEMS } from "../../bench/site/systems.ts";
import { visitsOf } from "../../bench/site/visits.ts";
import { continentOf } from "../../src/stores/continents.ts";

const VISITS = generatedVisits(1);
const OPTIONS = { perSecond: 200, durationMs: 60_000, isolates: 200, change: 0.1, seed: 1 };

const byClient = (arrivals) => [...Map.groupBy(arrivals, ({ client }) => client).values()];
const addressOf = ({ client }) => client.headers["cf-connecting-ip"];

describe("the overlay", () => {
  const arrivals = overlay(VISITS, OPTIONS);

  test("half an hour's silence ends a visit", () => {
    const entries = [0, 5, 1_800_005, 3_600_006].map((atMs) => ({ atMs, client: "a" }));
    const times = visitsOf(entries).map((visit) => visit.map(({ afterMs }) => afterMs));
    expect(times).toEqual([[0, 5, 1_800_005], [0]]);
  });

  test("it has its rate from the start, and a seed repeats it", () => {
    expect(arrivals.length / 12_000).toBeCloseTo(1, 1);
    expect(arrivals.filter(({ atMs }) => atMs < 20_000).length / 4_000).toBeCloseTo(1, 1);
    expect(overlay(VISITS, OPTIONS).map(addressOf)).toEqual(arrivals.map(addressOf));
  });

  test("each copy keeps its pace, and has its own address on the continent of its isolates", () => {
    const copies = byClient(arrivals);
    expect(new Set(arrivals.map(addressOf)).size).toBe(copies.length);
    expect(copies.every((own) => new Set(own.map(({ atMs, step }) => atMs - step.afterMs)).size === 1)).toBe(
      true,
    );
    expect(
      arrivals.every((each) => continentOf(addressOf(each)) === continentOfIsolate(each.isolate, 200)),
    ).toBe(true);
  });

  test("clients change isolate as often as asked", () => {
    const isolatesWith = (change) =>
      byClient(overlay(VISITS, { ...OPTIONS, change })).map((own) => own.map(({ isolate }) => isolate));
    const mostIsolates = (change) => Math.max(...isolatesWith(change).map((own) => new Set(own).size));
    const moves = isolatesWith(0.1).flatMap((own) =>
      own.slice(1).map((isolate, index) => isolate !== own[index]),
    );
    expect(moves.filter(Boolean).length / moves.length / 0.1).toBeCloseTo(1, 0);
    expect([mostIsolates(0), mostIsolates("six")]).toEqual([1, 6]);
  });
});

describe("the oracle", () => {
  const limits = [{ algorithm: "sliding-window", limit: 2, windowMs: 1_000 }];
  const admitted = (atMs, waitedMs = 0) => ({ atMs, waitedMs, limits, admitted: true });
  const refused = (atMs) => ({ atMs, waitedMs: 0, limits, admitted: false });

  test.each([
    ["with room", [admitted(0), refused(10)], 1, 0.5],
    ["at the limit", [admitted(0), admitted(1), refused(10)], 0, 1],
    ["just before the last window has faded enough", [admitted(0), admitted(1), refused(1_499)], 0, 1],
    ["once it has", [admitted(0), admitted(1), refused(1_500)], 1, 1],
    ["while the last admission is on its way back", [admitted(0), refused(10), admitted(20, 15)], 0, 1],
    ["after one too many", [admitted(0), admitted(1), admitted(2), refused(3)], 0, 1.5],
  ])("a refusal %s", (_, decisions, refusedUnder, peak) => {
    const judgement = judge(decisions);
    expect([judgement.refusedUnder.length, judgement.peak]).toEqual([refusedUnder, peak]);
  });

  test("a request is judged by the shipped rules that it matches", () => {
    const limitsOf = (method, path) => limitsOn({ method, path }).map(({ limit }) => limit);
    expect([limitsOf("GET", "/"), limitsOf("GET", "/a.css"), limitsOf("POST", "/login")]).toEqual([
      [120],
      [3_000],
      [120, 5],
    ]);
  });
});

test.each(["edgelimit", "edgelimit-exact", "edgelimit-dashboard"])(
  "%s holds greedy clients to the limit",
  async (name) => {
    const options = { ...OPTIONS, perSecond: 30, warmUpMs: 10_000, durationMs: 90_000 };
    const figures = figuresOf(
      await run(SYSTEMS[name], overlay(withGreedyClients(VISITS.slice(-100), 1), options), options),
    );
    expect(figures).toMatchObject({ clientsOver: 0, degradedPercent: 0 });
    expect(figures.refusedPercent).toBeGreaterThan(1);
  },
);
