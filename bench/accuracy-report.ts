// npm run accuracy -- TRACE.csv [--limit 10] [--window 1m]

import { parseArgs } from "node:util";
import type { AlgorithmName } from "../src/algorithms/algorithm.ts";
import { algorithms } from "../src/algorithms/index.ts";
import { logBytes } from "../src/cli/log-input.ts";
import { LogError, LogReader } from "../src/replay/log-reader.ts";
import { windowMsOf } from "../src/rules/policy.ts";
import { parseConfig } from "../src/rules/schema/parse.ts";
import type { RuleSpec } from "../src/rules/schema/rule.ts";
import { type Arrival, accuracyOf } from "./accuracy.ts";

async function readTrace(path: string): Promise<Arrival[]> {
  const reader = new LogReader(Number.POSITIVE_INFINITY);
  const arrivals = (await Array.fromAsync(reader.read(logBytes(path)))).flat();
  for (const { lines, cause } of reader.skipped) console.error(`Skipped ${lines}: ${cause}.`);
  if (arrivals.length === 0) throw new LogError("holds no requests");
  return arrivals;
}

try {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { limit: { type: "string", default: "10" }, window: { type: "string", default: "1m" } },
  });
  if (!positionals[0]) throw new Error("Usage: npm run accuracy -- TRACE.csv [--limit 10] [--window 1m]");
  const [rule] = parseConfig([{ name: "report", ...values }], "options").rules;
  const limit = Number((rule as RuleSpec).limit);
  const windowMs = windowMsOf(rule as RuleSpec);
  const arrivals = await readTrace(positionals[0]);
  console.log(`${arrivals.length} requests, at ${limit} for each client in ${values.window}`);
  // A trace says nothing of how long requests last, which is all that concurrency counts.
  for (const name of Object.keys(algorithms).filter((each) => each !== "concurrency")) {
    const { wrong, peak } = accuracyOf(arrivals, name as AlgorithmName, limit, windowMs);
    const share = ((100 * wrong) / arrivals.length).toFixed(2);
    console.log(
      `${name.padEnd(16)}${`${wrong}`.padStart(7)} wrong${share.padStart(7)}%   peak ${peak.toFixed(2)}×`,
    );
  }
} catch (error) {
  console.error(`${error instanceof LogError ? "The trace " : ""}${(error as Error).message}`);
  process.exitCode = 1;
}
