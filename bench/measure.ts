import { setTimeout as sleep } from "node:timers/promises";
import type { LocalRedis } from "../scripts/redis.ts";
import { addressOfKey } from "./addresses.ts";
import { type LoadResult, runLoad } from "./load.ts";
import { AMPLE_LIMIT, type Scenario } from "./scenarios.ts";
import { type RunningSystem, startSystem } from "./systems.ts";
import { WINDOW_MS } from "./window.ts";

export interface Plan {
  readonly warmUpMs: number;
  readonly runs: number;
  readonly runMs: number;
}

export interface Figure {
  readonly scenario: string;
  readonly system: string;
  readonly requestsPerSecond: number;
  readonly medianLatencyMs: number;
  readonly p95LatencyMs: number;
  /** These two are over all the runs, and only where the scenario has conditions. */
  readonly storeCallsPerRequest?: number;
  readonly dollarsPerMillion?: number;
  readonly heapMegabytes?: number;
  /** How its terms differ from the scenario's, if they do. */
  readonly note?: string;
}

type Run = LoadResult & { readonly calls: number; readonly dollars: number };

const median = (values: number[]): number => values.sort((a, b) => a - b)[values.length >> 1] as number;
const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

/** Requests still in flight when the load stops are given time to finish. */
async function admittedOnceQuiet(system: RunningSystem): Promise<number> {
  for (let last = -1; ; await sleep(30)) {
    const admitted = await system.admitted();
    if (admitted === last) return admitted;
    last = admitted;
  }
}

/** Throws unless the system admitted, and counted, the right number. */
async function verify(
  system: RunningSystem,
  scenario: Scenario,
  result: LoadResult,
  admitted: number,
  key: number,
): Promise<void> {
  const { keys, limit, isolates = 1 } = scenario;
  // Up to one request for each connection is cut off unanswered when the load stops.
  const cutOff = scenario.connections * isolates;
  const expectNear = (what: string, actual: number, least: number, slack: number): void => {
    if (actual >= least && actual <= least + slack) return;
    throw new Error(
      `${scenario.name}, ${system.name}: ${what} was ${actual}, not ${least} to ${least + slack}.`,
    );
  };
  if (system.complaints.length > 0)
    throw new Error(`${scenario.name}, ${system.name}: ${system.complaints[0]}`);
  expectNear("the number of socket errors", result.failed, 0, 0);
  const limited = !system.name.startsWith("bare");
  if (limited && limit < AMPLE_LIMIT) {
    expectNear("the number admitted", admitted, limit, 0);
  } else if (system.rule?.limit && system.rule.key === "global") {
    // A bucket that holds a second's worth, of which the last run may have left any part.
    const perSecond = Number(system.rule.limit);
    expectNear("the number admitted", admitted, 0, Math.ceil(perSecond * (result.seconds + 1.2)));
  } else {
    expectNear("the number admitted", admitted, result.requests, cutOff);
  }
  // Where nothing fades or refills, the balance shows that every admission was counted.
  const { consistency, ...otherFields } = system.rule ?? {};
  const hasTrueBalance =
    isolates === 1 && consistency !== "eventual" && Object.keys(otherFields).length === 0;
  if (limited && keys === 1 && limit === AMPLE_LIMIT && hasTrueBalance) {
    const headers = { "cf-connecting-ip": addressOfKey(key) };
    const probe = await fetch(new URL("/remaining", system.urls[0]), { headers });
    const remaining = Number((await probe.json()) ?? probe.headers.get("x-ratelimit-remaining"));
    expectNear("the number counted", limit - remaining - 1, admitted, cutOff);
  }
}

/** One run. Each begins on a new key, unless the scenario cycles through many. */
async function runOnce(
  system: RunningSystem,
  scenario: Scenario,
  run: number,
  durationMs: number,
): Promise<Run> {
  const { connections, pauseMs = 0 } = scenario;
  const { keys } = system;
  const startedAtMs = Date.now();
  const firstKey = keys === 1 ? run : 0;
  const bill = (): ReturnType<RunningSystem["bill"]> =>
    scenario.conditions ? system.bill() : Promise.resolve({ calls: 0, dollars: 0 });
  const [admittedBefore, before] = [await system.admitted(), await bill()];
  const loads = await Promise.all(
    system.urls.map((url) =>
      runLoad({ url: new URL("/api/v1/items/7", url), connections, firstKey, keys, durationMs, pauseMs }),
    ),
  );
  const result = {
    requests: sum(loads.map(({ requests }) => requests)),
    failed: sum(loads.map(({ failed }) => failed)),
    seconds: median(loads.map(({ seconds }) => seconds)),
    medianMs: median(loads.map(({ medianMs }) => medianMs)),
    p95Ms: median(loads.map(({ p95Ms }) => p95Ms)),
  };
  const admitted = (await admittedOnceQuiet(system)) - admittedBefore;
  const after = await bill();
  try {
    await verify(system, scenario, result, admitted, firstKey);
  } catch (error) {
    if (Math.floor(startedAtMs / WINDOW_MS) === Math.floor(Date.now() / WINDOW_MS)) throw error;
    // Counts began to fade during the run, so it is made again on another key.
    return runOnce(system, scenario, run + 1_000, durationMs);
  }
  return { ...result, calls: after.calls - before.calls, dollars: after.dollars - before.dollars };
}

function noteOn({ rule, keys }: RunningSystem, scenario: Scenario): string {
  const terms = [
    rule?.limit && `a limit of ${Number(rule.limit).toLocaleString("en")}`,
    rule?.window && `a window of ${rule.window}`,
    keys !== scenario.keys && `${keys} keys, made beforehand`,
  ];
  return terms.filter(Boolean).join(", ");
}

function figureOf(scenario: Scenario, system: RunningSystem, runs: readonly Run[]): Figure {
  const perRequest = (field: "calls" | "dollars"): number =>
    sum(runs.map((run) => run[field])) / sum(runs.map(({ requests }) => requests));
  const note = noteOn(system, scenario);
  return {
    scenario: scenario.name,
    system: system.name,
    requestsPerSecond: Math.round(median(runs.map(({ requests, seconds }) => requests / seconds))),
    medianLatencyMs: median(runs.map(({ medianMs }) => medianMs)),
    p95LatencyMs: median(runs.map(({ p95Ms }) => p95Ms)),
    ...(scenario.conditions && {
      storeCallsPerRequest: perRequest("calls"),
      dollarsPerMillion: perRequest("dollars") * 1e6,
    }),
    ...(system.heapBytes && { heapMegabytes: system.heapBytes / 1e6 }),
    ...(note && { note }),
  };
}

/** The systems take turns within each round, so that a slow spell on the machine falls on all of them. */
export async function measure(
  scenario: Scenario,
  names: readonly string[],
  plan: Plan,
  redis: LocalRedis,
): Promise<Figure[]> {
  await redis.send(["FLUSHALL"]);
  const systems = await Promise.all(names.map((name) => startSystem(name, scenario, redis)));
  try {
    const results = new Map<RunningSystem, Run[]>(systems.map((system) => [system, []]));
    for (const system of systems) await runOnce(system, scenario, 0, plan.warmUpMs);
    for (let run = 1; run <= plan.runs; run++) {
      for (const [system, runs] of results) runs.push(await runOnce(system, scenario, run, plan.runMs));
    }
    return Array.from(results, ([system, runs]) => figureOf(scenario, system, runs));
  } finally {
    await Promise.all(systems.map((system) => system.stop()));
  }
}
