import { logBytes } from "../../src/cli/log-input.ts";
import type { LogEntry } from "../../src/replay/formats/format.ts";
import { LogError, LogReader } from "../../src/replay/log-reader.ts";

/** A client that has been silent for longer than this begins a new visit, as in web analytics. */
const LONGEST_PAUSE_MS = 30 * 60_000;

export interface Step {
  /** From the visit's first request. */
  readonly afterMs: number;
  readonly method: string;
  readonly path: string;
}

/** What one client asks for in one sitting, in time order. It is never empty. */
export type Visit = readonly Step[];

export const requestsIn = (visits: readonly Visit[]): number =>
  visits.reduce((sum, visit) => sum + visit.length, 0);

/** Takes entries in time order. One with no method or path is a GET of `/`. */
export function visitsOf(entries: Iterable<Pick<LogEntry, "atMs" | "client" | "method" | "path">>): Visit[] {
  const visits: Step[][] = [];
  const latest = new Map<string, { firstAtMs: number; lastAtMs: number; steps: Step[] }>();
  for (const { atMs, client, method, path } of entries) {
    let visit = latest.get(client);
    if (!visit || atMs - visit.lastAtMs > LONGEST_PAUSE_MS) {
      visit = { firstAtMs: atMs, lastAtMs: atMs, steps: [] };
      latest.set(client, visit);
      visits.push(visit.steps);
    }
    visit.lastAtMs = atMs;
    visit.steps.push({
      afterMs: Math.round(atMs - visit.firstAtMs),
      method: method || "GET",
      path: path || "/",
    });
  }
  return visits;
}

/** Reads any log that `edgelimit replay` does. */
export async function readVisits(path: string): Promise<Visit[]> {
  const pieces = await Array.fromAsync(new LogReader().read(logBytes(path)));
  const visits = visitsOf(pieces.flat());
  if (visits.length === 0) throw new LogError("has no requests");
  return visits;
}
