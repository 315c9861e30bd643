import { basename } from "node:path";
import { generatedVisits } from "./generated-visits.ts";
import type { Change } from "./overlay.ts";
import { readVisits, type Visit } from "./visits.ts";

/** The kinds of option, for `parseArgs`. */
export const [one, many, flag] = [
  { type: "string" },
  { type: "string", multiple: true },
  { type: "boolean" },
] as const;

export function refuse(message: string): never {
  console.error(message);
  process.exit(2);
}

/** Ends the program with the message of whatever `read` throws. */
export function orRefuse<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    return refuse((error as Error).message);
  }
}

export function numberIn(option: string, text: string, least: number, most: number): number {
  const value = text.trim() === "" ? Number.NaN : Number(text);
  if (value >= least && value <= most) return value;
  return refuse(`--${option} must be a number from ${least} to ${most}, not "${text}".`);
}

export const changeIn = (text: string): Change => (text === "six" ? text : numberIn("change", text, 0, 1));

export function describeChange(change: Change): string {
  if (change === "six") return "each request picks one of six isolates";
  return change === 0
    ? "clients keep their isolate"
    : `${+(100 * change).toFixed(2)}% of requests change isolate`;
}

/** With no path, the generated visits. */
export async function logsIn(
  paths: readonly string[],
  seed: number,
): Promise<{ log: string; visits: Visit[] }[]> {
  if (paths.length === 0) return [{ log: "generated", visits: generatedVisits(seed) }];
  return Promise.all(
    paths.map(async (path) => ({
      log: basename(path),
      visits: await readVisits(path).catch((error: Error) => refuse(`${path}: ${error.message}`)),
    })),
  );
}
