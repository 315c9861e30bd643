import type { LogLine } from "../limiter/event-log.ts";
import type { settings } from "../rules/schema/config.ts";
import type { RuleSpec } from "../rules/schema/rule.ts";
import { isMapping, shown } from "../rules/schema/values.ts";
import type { CounterShard } from "../stores/durable-object/counter-shard.ts";
import type { MemoryStore } from "../stores/memory.ts";
import type { Store } from "../stores/store.ts";

/** The bindings and variables that edgelimit reads from a Worker's `env`. */
export interface Bindings {
  readonly COUNTERS?: DurableObjectNamespace<CounterShard> | MemoryStore;
  readonly RULES?: string | object;
  readonly ORIGIN?: Fetcher;
  readonly ORIGIN_URL?: string;
  readonly UPSTASH_REDIS_REST_URL?: string;
  readonly UPSTASH_REDIS_REST_TOKEN?: string;
}

export type StoreFactory = (env: Bindings, timeoutMs: number) => Store;

/** The names are checked by the compiler, and the values as the Worker starts. */
export type RuleFields = { readonly [Field in Exclude<keyof RuleSpec, "adaptive" | "inline">]?: unknown };
export type Settings = { readonly [Field in keyof typeof settings]?: unknown };

export interface Options {
  /** YAML or JSON text, the same as an object, or just the list of rules. */
  readonly rules: string | readonly RuleFields[] | (Settings & { readonly rules: readonly RuleFields[] });
  /** With a list of rules: what stands beside them in a file, such as `headers` and `storeTimeout`. */
  readonly settings?: Settings;
  /** From "edgelimit/upstash". Needed for rules with `store: upstash`. */
  readonly upstash?: StoreFactory;
  /** Receives what would otherwise go to the console. */
  readonly log?: (line: LogLine) => void;
}

const OPTIONS = ["rules", "settings", "upstash", "log"];

/** The rules as a file would have them. Throws a TypeError for an option that would have no effect. */
export function sourceIn(options: Partial<Options>, more: readonly string[] = []): string | object {
  if (!isMapping(options)) throw new TypeError("The options must be an object such as { rules }.");
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name) && !more.includes(name));
  if (unknown)
    throw new TypeError(
      `Unknown option ${shown(unknown)}. The options are ${[...OPTIONS, ...more].join(", ")}.`,
    );
  const { rules = [], settings } = options;
  if (Array.isArray(rules)) return { ...settings, rules };
  if (settings) throw new TypeError("With a whole rules file, the settings belong inside it.");
  return rules;
}
