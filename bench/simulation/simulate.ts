import { EventLog } from "../../src/limiter/event-log.ts";
import { parseConfig } from "../../src/rules/schema/parse.ts";
import { Runtime } from "../../src/runtime/runtime.ts";
import type { Conditions } from "../conditions.ts";
import { inVirtualTime, START_MS } from "./clock.ts";
import { SimulatedStore } from "./store.ts";

export interface Simulation extends Conditions {
  readonly rules: readonly object[];
  readonly isolates: number;
  readonly seconds: number;
  readonly requestsPerSecond: number | ((second: number) => number);
  /** The busiest isolates get many times the traffic of the quietest. */
  readonly uneven?: boolean;
  /** How many isolates are replaced each second, losing all that they held. */
  readonly churn?: number;
  /** The headers of the nth request. By default all come from one address. */
  readonly headers?: (index: number) => Record<string, string>;
  /** Serves an admitted request, and says whether it succeeded. Its time is part of the wait. */
  readonly origin?: () => Promise<boolean>;
  readonly seed?: number;
}

export interface Request {
  readonly headers: Record<string, string>;
  /** When it was answered, from the start of the run. */
  readonly atMs: number;
  readonly waitedMs: number;
  readonly admitted: boolean;
  readonly served: boolean;
  readonly degraded: boolean;
}

export interface Run {
  readonly requests: readonly Request[];
  readonly callsByShard: ReadonlyMap<string, number>;
  readonly storeCalls: number;
}

/** Lets the last requests finish. */
const DRAIN_MS = 1_200;

/** Many instances of the real runtime, in virtual time. The same seed gives the same run. */
export async function simulate(simulation: Simulation): Promise<Run> {
  const { seconds, requestsPerSecond, uneven, churn = 0, seed = 1 } = simulation;
  const config = parseConfig({ rules: simulation.rules });
  const store = new SimulatedStore(simulation);
  const pick = (): number => Math.floor(Math.random() ** (uneven ? 2.5 : 1) * simulation.isolates);
  const isolates: Runtime[] = [];
  const requests: Request[] = [];
  let sent = 0;

  function startIsolate(index: number): Runtime {
    const runtime: Runtime = new Runtime({
      config,
      log: new EventLog(() => {}),
      // One that has been replaced is not heard from again.
      stores: () => ({
        execute: (shard, operations) =>
          isolates[index] === runtime ? store.execute(shard, operations, index) : new Promise(() => {}),
      }),
    });
    return runtime;
  }

  async function send(): Promise<void> {
    const index = pick();
    isolates[index] ??= startIsolate(index);
    const runtime = isolates[index];
    const headers = simulation.headers?.(sent++) ?? { "cf-connecting-ip": "192.0.2.1" };
    const request = {
      url: "https://example.com/",
      method: "GET",
      headers: { get: (name: string) => headers[name] ?? null },
    };
    const sentAtMs = Date.now();
    const context = { waitUntil() {} };
    const { outcome, degraded, shedding = [] } = await runtime.decide(runtime.visit(request), context);
    const success = outcome === "admitted";
    const end = success && shedding[0] ? runtime.shedding.measure(shedding[0].rule, context) : undefined;
    const served = success ? await simulation.origin?.() : undefined;
    end?.(served ? "succeeded" : "failed");
    if (isolates[index] !== runtime) return;
    requests.push({
      headers,
      atMs: Date.now() - START_MS,
      waitedMs: Date.now() - sentAtMs,
      admitted: success,
      served: served ?? success,
      degraded,
    });
  }

  await inVirtualTime(seed, seconds * 1_000 + DRAIN_MS, (elapsedMs) => {
    if (elapsedMs >= seconds * 1_000) return;
    if (Math.random() < churn / 1_000) delete isolates[Math.floor(Math.random() * simulation.isolates)];
    const rate =
      typeof requestsPerSecond === "number" ? requestsPerSecond : requestsPerSecond(elapsedMs / 1_000);
    for (let count = Math.floor(rate / 1_000 + Math.random()); count > 0; count--) void send();
  });
  const { callsByShard } = store;
  return {
    requests,
    callsByShard,
    storeCalls: [...callsByShard.values()].reduce((sum, calls) => sum + calls, 0),
  };
}
