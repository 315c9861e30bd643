import { admin } from "../../src/admin.ts";
import { readRules } from "../../src/config/rules-file.ts";
import { andThen } from "../../src/limiter/maybe-promise.ts";
import type { Config } from "../../src/rules/schema/config.ts";
import { Deployment } from "../../src/runtime/deployment.ts";
import type { RequestResult } from "../../src/runtime/result.ts";
import type { Runtime } from "../../src/runtime/runtime.ts";
import { elapsedMs, inVirtualTime, runAs, sleep } from "./clock.ts";
import { ControlHost, dashboardEnv } from "./control.ts";
import { type Continent, continentOfIsolate, isolatesByContinent } from "./geography.ts";
import { Invocation, noViolations } from "./invocation.ts";
import { type Binding, Namespace } from "./namespace.ts";
import type { Platform } from "./platform.ts";

export interface WorldOptions extends Platform {
  /** A list of rules, a whole rules file, or its text. */
  readonly rules: string | object;
  readonly isolates: number;
  /** Serves an admitted request, and says whether it succeeded. Its time is part of the wait. */
  readonly origin?: () => Promise<boolean>;
  /** Isolates report to the real control plane, and take their rules from it. */
  readonly hasDashboard?: boolean;
  readonly seed?: number;
}

export interface Visitor {
  readonly headers: Record<string, string>;
  readonly method?: string;
  readonly path?: string;
}

export interface Answer {
  readonly headers: Record<string, string>;
  /** When it was answered, from the start of the run. */
  readonly atMs: number;
  readonly waitedMs: number;
  /** As the gateway would answer, with 200 for any admission. */
  readonly status: 200 | 429 | 503;
  readonly admitted: boolean;
  readonly served: boolean;
  readonly degraded: boolean;
  readonly reason: RequestResult["reason"];
}

interface Isolate {
  readonly deployment: Deployment;
  readonly env: { COUNTERS: Binding };
  readonly requests: Set<Invocation>;
}

export type Handler<T> = (runtime: Runtime, context: Invocation, env: Isolate["env"]) => T | Promise<T>;

/** Isolates that run the real runtime, and objects that run the real shard. */
export class World {
  readonly objects: Namespace;
  /** The control plane's objects. There are none without the dashboard. */
  readonly controlObjects: Namespace;
  readonly violations = noViolations();
  /** Requests that are neither answered nor killed. */
  unanswered = 0;
  readonly #options: WorldOptions;
  readonly #isolates: (Isolate | undefined)[] = [];
  readonly #indexesByContinent: Map<Continent, number[]>;
  #rules: string | object;
  #config: Config;

  constructor(options: WorldOptions) {
    this.#options = options;
    this.#rules = options.rules;
    this.#config = readRules(options.rules);
    this.objects = new Namespace(options);
    this.controlObjects = new Namespace({ ...options, objectClass: ControlHost });
    this.#indexesByContinent = isolatesByContinent(options.isolates);
  }

  continentOf(isolate: number): Continent {
    return continentOfIsolate(isolate, this.#options.isolates);
  }

  /** A random isolate. It is on the continent, if one is given and has any. */
  pickIsolate(continent?: Continent): number {
    const near = continent && this.#indexesByContinent.get(continent);
    const position = Math.floor(Math.random() * (near?.length ?? this.#options.isolates));
    return near?.[position] ?? position;
  }

  /** Changes the conditions from now on. */
  change(conditions: Platform): void {
    this.objects.platform = { ...this.objects.platform, ...conditions };
  }

  /** Isolates that start from now on have these rules. Those that are running keep theirs. */
  deploy(rules: string | object): void {
    this.#config = readRules(rules);
    this.#rules = rules;
  }

  /** Kills its requests and loses its memory. The next request starts a new one. */
  replaceIsolate(index: number): void {
    for (const request of this.#isolates[index]?.requests ?? []) request.kill();
    this.#isolates[index] = undefined;
  }

  /** Runs any code as a request. Resolves to undefined if it is killed first, as by `context.kill()`. */
  async invoke<T>(index: number, handler: Handler<T>): Promise<T | undefined> {
    this.#isolates[index] ??= this.#startIsolate(index);
    const { deployment, env, requests } = this.#isolates[index];
    const context = new Invocation(requests, this.violations);
    this.unanswered++;
    try {
      return await context.run(() =>
        andThen(deployment.current(env, context), (runtime) => handler(runtime, context, env)),
      );
    } finally {
      this.unanswered--;
    }
  }

  /** Puts a request to the rules. Resolves to undefined if it is killed first. */
  send(isolate: number, visitor: Visitor): Promise<Answer | undefined> {
    return this.invoke(isolate, (runtime, context) => this.decide(runtime, context, visitor));
  }

  /** What `send` does inside the request. */
  async decide(runtime: Runtime, context: Invocation, visitor: Visitor): Promise<Answer> {
    const { headers, method = "GET", path = "/" } = visitor;
    const { origin } = this.#options;
    const sentAtMs = elapsedMs();
    const visit = runtime.visit({
      url: `https://example.com${path}`,
      method,
      headers: { get: (name) => headers[name] ?? null },
    });
    const { outcome, degraded, reason, shedding } = await runtime.decide(visit, context);
    const admitted = outcome === "admitted";
    const end = admitted && shedding?.[0] ? runtime.shedding.measure(shedding[0].rule, context) : undefined;
    // The origin is no part of the request, so its timers go on whatever becomes of that.
    const served = admitted && (!origin || (await runAs(undefined, origin)));
    end?.(served ? "succeeded" : "failed");
    const atMs = elapsedMs();
    const status = admitted ? 200 : outcome === "unavailable" ? 503 : 429;
    return { headers, atMs, waitedMs: atMs - sentAtMs, status, admitted, served, degraded, reason };
  }

  #startIsolate(index: number): Isolate {
    const config = this.#config;
    const rules = this.#rules;
    const continent = this.continentOf(index);
    return {
      deployment: new Deployment({
        configFor: () => config,
        linkFor: (deployment, env) => admin.link(deployment, env, rules),
        log() {},
      }),
      env: {
        ...this.objects.envOn(continent),
        ...(this.#options.hasDashboard && dashboardEnv(this.controlObjects.envOn(continent).COUNTERS)),
      },
      requests: new Set(),
    };
  }
}

/** Runs `script` in a new world, in virtual time. The same seed gives the same run. */
export const inWorld = <T>(options: WorldOptions, script: (world: World) => Promise<T>): Promise<T> =>
  inVirtualTime(options.seed ?? 1, () => script(new World(options)));

/** Calls `arrive` at random times for `seconds`. A rate that varies is given the seconds since this began. */
export async function arrivals(
  seconds: number,
  perSecond: number | ((second: number) => number),
  arrive: () => unknown,
): Promise<void> {
  const rateAt = (ms: number): number => (typeof perSecond === "number" ? perSecond : perSecond(ms / 1_000));
  let reachedMs = 0;
  for (let ms = 0; ms < seconds * 1_000; ms++) {
    let count = Math.floor(rateAt(ms) / 1_000 + Math.random());
    if (count === 0) continue;
    if (ms > reachedMs) await sleep(ms - reachedMs);
    reachedMs = ms;
    for (; count > 0; count--) arrive();
  }
  await sleep(seconds * 1_000 - reachedMs);
}
