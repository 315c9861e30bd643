import { seededRandom } from "../random.ts";
import { isolatesByContinent } from "../simulation/geography.ts";
import { type Client, Clients } from "../simulation/visitors.ts";
import { requestsIn, type Step, type Visit } from "./visits.ts";

/** The share of requests at which a client moves to another isolate, or `six`: each picks one of its six. */
export type Change = number | "six";

export interface OverlayOptions {
  readonly perSecond: number;
  readonly durationMs: number;
  readonly isolates: number;
  readonly change: Change;
  readonly seed: number;
}

export interface Arrival {
  readonly atMs: number;
  readonly client: Client;
  readonly isolate: number;
  readonly step: Step;
  /** False if the visit has made a request already, even one from before the run. */
  readonly beginsVisit: boolean;
}

/** Gives the isolate for each of one client's requests in turn. */
function isolatePicker(near: readonly number[], change: Change, random: () => number): () => number {
  const below = (bound: number): number => Math.floor(random() * bound);
  let position = below(near.length);
  return () => {
    if (change === "six") return near[(position + below(Math.min(6, near.length))) % near.length] as number;
    if (random() < change) position += 1 + below(near.length - 1);
    return near[position % near.length] as number;
  };
}

/**
 * Lays copies of the visits over each other until they make `perSecond`. Each copy keeps its own pace, and has
 * an address of its own.
 *
 * Time is cut into rounds, and every visit begins once in each, at a random moment: 30,000 requests at 100 a
 * second make a round of 300 s. Rounds from before the run count too, so long visits are under way at its start.
 */
export function overlay(visits: readonly Visit[], options: OverlayOptions): Arrival[] {
  const { perSecond, durationMs, isolates, change, seed } = options;
  const roundMs = (1_000 * requestsIn(visits)) / perSecond;
  // With a stream each, the same seed gives the same requests however clients choose their isolates.
  const [forTimes, forIsolates] = [seededRandom(seed), seededRandom(seed + 0x5555_5555)];
  const clients = new Clients(seededRandom(seed + 0x2aaa_aaaa));
  const byContinent = isolatesByContinent(isolates);
  const everywhere = [...Array(isolates).keys()];
  const arrivals: Arrival[] = [];
  for (const visit of visits) {
    const lengthMs = (visit.at(-1) as Step).afterMs;
    for (let round = Math.floor(-lengthMs / roundMs); round * roundMs < durationMs; round++) {
      const startMs = Math.floor((round + forTimes()) * roundMs);
      const steps = visit.filter(({ afterMs }) => startMs + afterMs >= 0 && startMs + afterMs < durationMs);
      if (steps.length === 0) continue;
      const client = clients.next();
      const pick = isolatePicker(byContinent.get(client.continent) ?? everywhere, change, forIsolates);
      for (const step of steps) {
        arrivals.push({
          atMs: startMs + step.afterMs,
          client,
          isolate: pick(),
          step,
          beginsVisit: step === visit[0],
        });
      }
    }
  }
  return arrivals.sort((a, b) => a.atMs - b.atMs);
}
