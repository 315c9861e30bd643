import type { Context } from "../limiter/check.ts";
import { EventLog } from "../limiter/event-log.ts";
import type { Observer } from "../limiter/observer.ts";
import type { Exception } from "../rules/exceptions.ts";
import type { Config } from "../rules/schema/config.ts";
import { parseConfig } from "../rules/schema/parse.ts";
import type { CounterShard } from "../stores/durable-object/counter-shard.ts";
import { DurableObjectStore } from "../stores/durable-object/store.ts";
import { MemoryStore } from "../stores/memory.ts";
import type { Store, StoreName } from "../stores/store.ts";
import { type Bindings, type Options, type StoreFactory, sourceIn } from "./options.ts";
import { Engine, type EngineOptions, inMemory } from "./runtime.ts";

/** Keeps an isolate's rules current, and takes its numbers away. */
export interface Link {
  readonly observer: Observer;
  /** Called for each request. A promise, to be awaited, only if the rules may be out of date. */
  touch(context: Context): Promise<void> | undefined;
}

/** What "edgelimit/admin" provides. */
export interface Admin {
  link(deployment: Deployment, env: object, source: string): Link | undefined;
  /** The handler answers undefined while the admin side is off. */
  serve(
    deployment: Deployment,
  ): (request: Request, env: object, context: never) => Response | Promise<Response> | undefined;
  carriesToken(request: Request, env: object): boolean;
}

export interface GatewayOptions extends Options {
  /** From "edgelimit/admin". It does nothing until the `ADMIN_TOKEN` secret is set. */
  readonly admin?: Admin;
}

/** One configuration as it runs in one isolate. Bindings arrive only with a request, so it starts lazily. */
export class Deployment {
  readonly log: EventLog;
  readonly #options: Partial<GatewayOptions>;
  readonly #source: string | object;
  /** Set where the rules cannot change. */
  readonly #config: Config | undefined;
  #env: Bindings = {};
  #counters: Bindings["COUNTERS"];
  #link: Link | undefined;
  #engine: Engine | Error | undefined;

  /**
   * In a gateway, the `RULES` variable takes the place of `options.rules`. Embedded in another Worker it keeps
   * its own, and throws now if they are invalid, so that the Worker fails to start and is never deployed.
   */
  constructor(options: Partial<GatewayOptions>, role: "gateway" | "embedded") {
    this.#options = options;
    this.#source = sourceIn(options, role === "gateway" ? ["admin"] : []);
    this.#config = role === "embedded" ? parseConfig(this.#source) : undefined;
    this.log = new EventLog(options.log);
  }

  link(env: object = {}): Link | undefined {
    this.#start(env);
    return this.#link;
  }

  /** Throws if the configuration is wrong: the same error each time, without reading it again. */
  engine(env: object = {}): Engine {
    this.#start(env);
    if (this.#engine instanceof Error) throw this.#engine;
    return this.#engine as Engine;
  }

  /** An engine for other rules, on the same stores. Throws if they cannot run here. */
  build(config: Config, inheritance: Pick<EngineOptions, "observer" | "previous"> = {}): Engine {
    const env = this.#env;
    const factories: Record<StoreName, StoreFactory> = {
      "durable-object": durableObjects,
      upstash: this.#options.upstash ?? missingUpstash,
    };
    const openStore = (name: StoreName): Store => factories[name](env, config.storeTimeout);
    const stores =
      env.COUNTERS instanceof MemoryStore ? inMemory(config, env.COUNTERS) : { config, openStore };
    return new Engine({ ...stores, env, log: this.log, ...inheritance });
  }

  /** Puts other rules in force. Throws, and changes nothing, if they cannot run here. */
  replace(config: Config): void {
    const previous = this.#engine instanceof Engine ? this.#engine : undefined;
    this.#engine = this.build(config, { observer: this.#link?.observer, previous });
  }

  setExceptions(exceptions: readonly Exception[]): void {
    if (this.#engine instanceof Engine) this.#engine.rules.setExceptions(exceptions, () => Date.now());
  }

  #start(env: Bindings): void {
    // Each test may bring a store of its own to the same app.
    const hasNewStore = env.COUNTERS instanceof MemoryStore && env.COUNTERS !== this.#counters;
    if (this.#engine && !hasNewStore) return;
    const rules = env.RULES || this.#source;
    this.#env = env;
    this.#counters = env.COUNTERS;
    this.#engine = undefined;
    this.#link = this.#options.admin?.link(this, env, textOf(rules));
    try {
      this.replace(this.#config ?? parseConfig(rules, env.RULES ? "RULES" : "rules"));
    } catch (error) {
      this.#engine = error as Error;
    }
  }
}

const textOf = (rules: string | object): string =>
  typeof rules === "string" ? rules : JSON.stringify(rules, null, 2);

function missingUpstash(): never {
  throw new Error(
    'A rule or policy has store: upstash, so pass the option upstash, imported from "edgelimit/upstash".',
  );
}

function durableObjects({ COUNTERS }: Bindings): Store {
  if (!COUNTERS) throw new Error("The Durable Object binding COUNTERS is missing. Bind it to CounterShard.");
  return new DurableObjectStore(COUNTERS as DurableObjectNamespace<CounterShard>);
}
