// npm run bench:site:workerd -- [LOG]... [--rate 50] [--change 0.1] [--system NAME]... [--seconds 25]
//                               [--isolates 16] [--seed 1] [--json]
// Checks the simulation: the same requests go to workerd in real time, and to a simulated world of the same size.
// Both begin with empty objects, so these are not the figures of a steady state.

import { parseArgs } from "node:util";
import { percent } from "../simulation/outcome.ts";
import {
  changeIn,
  describeChange,
  flag,
  logsIn,
  many,
  numberIn,
  one,
  orRefuse,
  refuse,
} from "./arguments.ts";
import { runOnWorkerd, type WorkerdRun } from "./on-workerd.ts";
import { type Arrival, overlay } from "./overlay.ts";
import { run } from "./run.ts";
import { type Entrant, SYSTEMS } from "./systems.ts";

const ROUND_TRIP_MS = 30;
const WINDOW_MS = 60_000;

/** Lets the work that the last requests began end before it is counted. */
const TAIL_MS = 4_000;

/** One machine has no continents, no replicas and no ceiling. */
const LOCAL = {
  hasGeography: false,
  roundTripMs: ROUND_TRIP_MS,
  confirmWriteMs: 1,
  firstUseMs: 0,
  callsPerSecond: 0,
};

const { values, positionals } = orRefuse(() =>
  parseArgs({
    allowPositionals: true,
    options: { rate: one, change: one, system: many, seconds: one, isolates: one, seed: one, json: flag },
  }),
);
const options = {
  perSecond: numberIn("rate", values.rate ?? "50", 0.01, 300),
  change: changeIn(values.change ?? "0.1"),
  durationMs: Math.round(1_000 * numberIn("seconds", values.seconds ?? "25", 1, 600)),
  isolates: Math.round(numberIn("isolates", values.isolates ?? "16", 1, 64)),
  seed: numberIn("seed", values.seed ?? "1", 0, 2 ** 31),
};
const ours = Object.keys(SYSTEMS).filter((name) => !SYSTEMS[name]?.isPeer);
const systems = values.system ?? ["edgelimit"];
for (const name of systems)
  if (!ours.includes(name)) refuse(`Choose from ${ours.join(", ")}, not "${name}".`);

function countsOf({ answers, usage }: Omit<WorkerdRun, "startedAtMs">) {
  const { calls, rowsWritten, rowsRead, alarmsSet, alarmsRun } = usage;
  return {
    waitedPercent: Number(percent(answers.filter(({ waited }) => waited).length, answers.length).toFixed(1)),
    refused: answers.filter(({ admitted }) => !admitted).length,
    calls,
    rowsWritten,
    rowsRead,
    alarmsSet,
    alarmsRun,
  };
}

async function compare(entrant: Entrant, arrivals: readonly Arrival[]) {
  const durationMs = options.durationMs + TAIL_MS;
  const real = await runOnWorkerd(entrant, arrivals, { ...options, roundTripMs: ROUND_TRIP_MS, durationMs });
  // A block lasts until its window ends, so the simulation begins at the same point in one.
  const phaseMs = real.startedAtMs % WINDOW_MS;
  const { answers, usage } = await run(
    { ...entrant, world: { ...entrant.world, ...LOCAL } },
    arrivals.map((arrival) => ({ ...arrival, atMs: arrival.atMs + phaseMs })),
    { ...options, warmUpMs: 0, durationMs: phaseMs + durationMs },
  );
  const simulated = {
    usage,
    answers: answers.map(({ waitedMs, admitted }) => ({ waited: waitedMs > 0, admitted })),
  };
  return { workerd: countsOf(real), simulation: countsOf(simulated) };
}

const results: object[] = [];
for (const { log, visits } of await logsIn(positionals, options.seed)) {
  const arrivals = overlay(visits, options);
  if (arrivals.length === 0) refuse(`No request of ${log} falls in the run. Raise --rate or --seconds.`);
  for (const system of systems) {
    const counts = await compare(SYSTEMS[system] as Entrant, arrivals);
    const { perSecond, isolates, change } = options;
    console.log(
      `\n${system}, ${log}: ${arrivals.length} requests, ${isolates} isolates, ${describeChange(change)}`,
    );
    console.table(counts);
    results.push({ log, rate: perSecond, change, system, requests: arrivals.length, ...counts });
  }
}
if (values.json) console.log(JSON.stringify(results));
