// npm run simulate -- [NAME]... [--row TEXT] [--model throw|queue] [--seed 1]
// Runs the scenarios in virtual time. Exits with 1 if a target is missed, and with 2 for a wrong argument.

import { parseArgs } from "node:util";
import { OVERLOAD_MODELS } from "../conditions.ts";
import { SCENARIOS } from "./scenarios.ts";

function refuse(message: string): never {
  console.error(message);
  process.exit(2);
}

function readArguments() {
  const text = { type: "string" } as const;
  try {
    return parseArgs({ allowPositionals: true, options: { row: text, model: text, seed: text } });
  } catch (error) {
    return refuse((error as Error).message);
  }
}

/** Turns `{ before: { holdingStorage: 4 } }` into a column named "before holding storage". */
function columnsOf(figures: object, prefix = ""): [string, number][] {
  return Object.entries(figures).flatMap(([name, value]) => {
    const words = name.replace(/[A-Z]|\d+/g, " $&").toLowerCase();
    const heading = prefix + words.replace("percent", "%").replace("seconds", "s");
    return typeof value === "number"
      ? [[heading, Number(value.toFixed(2))]]
      : columnsOf(value, `${heading} `);
  });
}

const { values, positionals } = readArguments();
const names = positionals.length > 0 ? positionals : Object.keys(SCENARIOS);
const models = OVERLOAD_MODELS.filter((model) => model === (values.model ?? model));
const seed = Number(values.seed ?? 1);
if (models.length === 0) refuse(`--model must be ${OVERLOAD_MODELS.join(" or ")}.`);
if (!Number.isInteger(seed)) refuse("--seed must be a whole number.");
for (const name of names) {
  if (!Object.hasOwn(SCENARIOS, name))
    refuse(`Choose from ${Object.keys(SCENARIOS).join(", ")}, not "${name}".`);
}

const tables = names
  .map((name) => ({
    name,
    rows: Object.entries(SCENARIOS[name] ?? {}).filter(([label]) => label.includes(values.row ?? "")),
  }))
  .filter(({ rows }) => rows.length > 0);
if (tables.length === 0) refuse(`No row's label contains "${values.row}".`);

for (const { name, rows } of tables) {
  const startedAtMs = performance.now();
  const table: Record<string, object> = {};
  const misses: string[] = [];
  for (const [label, run] of rows) {
    for (const overload of models) {
      const { figures, missed } = await run({ overload, seed }).catch((error: Error) => ({
        figures: {},
        missed: [`it runs to its end (${error.stack})`],
      }));
      table[`${label}, ${overload}`] = Object.fromEntries(columnsOf(figures));
      if (missed.length > 0) misses.push(`Missed by ${label}, ${overload}: ${missed.join("; ")}.`);
    }
  }
  console.log(`\n${name}, in ${Math.round((performance.now() - startedAtMs) / 1_000)} s`);
  console.table(table);
  console.log(misses.join("\n") || "Every target is met.");
  if (misses.length > 0) process.exitCode = 1;
}
