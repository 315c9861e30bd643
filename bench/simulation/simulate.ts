import { elapsedMs, sleep } from "./clock.ts";
import type { Violations } from "./invocation.ts";
import type { Census } from "./namespace.ts";
import type { Usage } from "./usage.ts";
import { type Answer, arrivals, inWorld, type World, type WorldOptions } from "./world.ts";

export interface Simulation extends WorldOptions {
  readonly seconds: number;
  readonly requestsPerSecond: number | ((second: number) => number);
  /** The busiest isolates get many times the traffic of the quietest. */
  readonly uneven?: boolean;
  /** How many isolates are replaced each second, losing all that they held. */
  readonly churn?: number;
  /** The headers of the nth request. By default all come from one address. */
  readonly headers?: (index: number) => Record<string, string>;
  /** Takes each answer as it comes. `requests` is then left empty, which spares a large run the memory. */
  readonly onAnswer?: (answer: Answer) => void;
}

export type Request = Answer;

export interface Run {
  readonly requests: readonly Request[];
  /** Requests that were still waiting when the run ended. */
  readonly unanswered: number;
  readonly callsByShard: ReadonlyMap<string, number>;
  readonly storeCalls: number;
  readonly usageByShard: ReadonlyMap<string, Usage>;
  /** The objects at the end of each second. */
  readonly timeline: readonly Census[];
  readonly violations: Violations;
}

/** Lets the last requests finish. */
const DRAIN_MS = 1_200;

async function censusEachSecond(world: World, seconds: number): Promise<Census[]> {
  const timeline: Census[] = [];
  while (timeline.length < seconds) {
    await sleep(1_000);
    timeline.push(world.objects.census(elapsedMs() - 1_000));
  }
  return timeline;
}

/** One stream of requests to many isolates. For anything more, write a script for `inWorld`. */
export function simulate(simulation: Simulation): Promise<Run> {
  const { seconds, requestsPerSecond, isolates, uneven, churn = 0 } = simulation;
  const requests: Request[] = [];
  const { onAnswer = (answer) => requests.push(answer) } = simulation;
  let sent = 0;

  async function send(world: World): Promise<void> {
    const isolate = Math.floor(Math.random() ** (uneven ? 2.5 : 1) * isolates);
    const headers = simulation.headers?.(sent++) ?? { "cf-connecting-ip": "192.0.2.1" };
    const answer = await world.send(isolate, { headers });
    if (answer) onAnswer(answer);
  }

  return inWorld(simulation, async (world) => {
    const [timeline] = await Promise.all([
      censusEachSecond(world, seconds),
      arrivals(seconds, requestsPerSecond, () => send(world)),
      arrivals(seconds, churn, () => world.replaceIsolate(world.pickIsolate())),
      sleep(seconds * 1_000 + DRAIN_MS),
    ]);
    const objects = [...world.objects.byName.values()];
    return {
      requests,
      unanswered: world.unanswered,
      callsByShard: new Map(objects.map(({ name, usage }) => [name, usage.calls])),
      storeCalls: world.objects.census().usage.calls,
      usageByShard: new Map(objects.map(({ name, usage }) => [name, usage])),
      timeline,
      violations: world.violations,
    };
  });
}
