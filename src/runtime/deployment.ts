import type { Context } from "../limiter/background.ts";
import { EventLog } from "../limiter/event-log.ts";
import { andThen, type MaybePromise } from "../limiter/maybe-promise.ts";
import type { Exception } from "../rules/rule.ts";
import { type Config, mostShardsIn } from "../rules/schema/config.ts";
import type { CounterShard } from "../stores/durable-object/counter-shard.ts";
import { DurableObjectStore } from "../stores/durable-object/store.ts";
import { MemoryStore } from "../stores/memory.ts";
import type { Store, StoreName } from "../stores/store.ts";
import type { Bindings, Options } from "./options.ts";
import { type Observer, Runtime, type RuntimeOptions } from "./runtime.ts";

/** Keeps an isolate's rules current, and takes its numbers away. */
export interface Link {
  readonly observer: Observer;
  /** Called for each request. A promise, to be awaited, only if the rules may be out of date. */
  refresh(context: Context): Promise<void> | undefined;
}

export interface DeploymentOptions extends Pick<Options, "upstash" | "log">, Pick<RuntimeOptions, "Tokens"> {
  /** Throws if the rules are invalid. */
  readonly configFor: (env: Bindings) => Config;
  readonly linkFor?: (deployment: Deployment, env: Bindings) => Link | undefined;
}

/** One configuration as it runs in one isolate. Bindings arrive only with a request, so it starts lazily. */
export class Deployment {
  readonly log: EventLog;
  readonly #options: DeploymentOptions;
  #env: Bindings = {};
  #counters: Bindings["COUNTERS"];
  #link: Link | undefined;
  #runtime: Runtime | Error | undefined;

  constructor(options: DeploymentOptions) {
    this.#options = options;
    this.log = new EventLog(options.log);
  }

  link(env: object = {}): Link | undefined {
    this.#start(env);
    return this.#link;
  }

  /** The runtime for a request, once its rules are recent enough. */
  current(env: object | undefined, context: Context): MaybePromise<Runtime> {
    return andThen(this.link(env)?.refresh(context), () => this.runtime(env));
  }

  /** Throws if the configuration is wrong: the same error each time, without reading it again. */
  runtime(env: object = {}): Runtime {
    this.#start(env);
    if (this.#runtime instanceof Runtime) return this.#runtime;
    throw this.#runtime;
  }

  /** A runtime for other rules, on the same stores. Throws if they cannot run here. */
  build(config: Config, inheritance: Pick<RuntimeOptions, "observer" | "previous"> = {}): Runtime {
    const env = this.#env;
    const { upstash = missingUpstash, Tokens } = this.#options;
    const open = (name: StoreName): Store =>
      name === "upstash" ? upstash(env) : durableObjects(env, config);
    const stores = env.COUNTERS instanceof MemoryStore ? env.COUNTERS : open;
    return new Runtime({ config, stores, env, Tokens, log: this.log, ...inheritance });
  }

  /** Puts other rules in force. Throws, and changes nothing, if they cannot run here. */
  replace(config: Config): void {
    const previous = this.#runtime instanceof Runtime ? this.#runtime : undefined;
    this.#runtime = this.build(config, { observer: this.#link?.observer, previous });
  }

  setExceptions(exceptions: readonly Exception[]): void {
    if (this.#runtime instanceof Runtime) this.#runtime.rules.setExceptions(exceptions);
  }

  #start(env: Bindings): void {
    // Each test may bring a store of its own to the same app.
    const hasNewStore = env.COUNTERS instanceof MemoryStore && env.COUNTERS !== this.#counters;
    if (this.#runtime && !hasNewStore) return;
    this.#env = env;
    this.#counters = env.COUNTERS;
    this.#runtime = undefined;
    this.#link = this.#options.linkFor?.(this, env);
    try {
      this.replace(this.#options.configFor(env));
    } catch (error) {
      this.#runtime = error as Error;
    }
  }
}

function missingUpstash(): never {
  throw new Error(
    'A rule or policy has store: upstash, so pass the option upstash, imported from "edgelimit/upstash".',
  );
}

function durableObjects({ COUNTERS }: Bindings, config: Config): Store {
  if (!COUNTERS) throw new Error("The Durable Object binding COUNTERS is missing. Bind it to CounterShard.");
  return new DurableObjectStore(COUNTERS as DurableObjectNamespace<CounterShard>, {
    shards: mostShardsIn(config),
  });
}

/** What "edgelimit/admin" provides. */
export interface Admin {
  link(deployment: Deployment, env: object, rules: string | object): Link | undefined;
  /** The handler answers undefined while the admin side is off. */
  serve(
    deployment: Deployment,
  ): (request: Request, env: object, context: never) => Response | Promise<Response> | undefined;
  carriesToken(request: Request, env: object): boolean;
}
