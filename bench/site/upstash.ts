import { Ratelimit } from "@upstash/ratelimit";
import { sleep } from "../simulation/clock.ts";
import { type Continent, oneWayMs, roundTripBetweenMs } from "../simulation/geography.ts";
import type { Limit } from "../simulation/peak-use.ts";
import { noUsage } from "../simulation/usage.ts";
import type { World } from "../simulation/world.ts";
import { limitsOn } from "./limits.ts";
import type { System } from "./system.ts";

const PRIMARY: Continent = "enam";

type ScriptKeys = [current: string, previous: string];
type ScriptValues = [limit: number, nowMs: number, windowMs: number, cost: number];

/** Stands in for Redis under the library's sliding-window script, and counts commands as that runs them. */
class Primary {
  calls = 0;
  commands = 0;
  readonly #counts = new Map<string, number>();

  run([currentKey, previousKey]: ScriptKeys, [limit, nowMs, windowMs, cost]: ScriptValues): number[] {
    this.calls++;
    // EVALSHA, and a GET for each window.
    this.commands += 3;
    const current = this.#counts.get(currentKey) ?? 0;
    const previous = Math.floor((1 - (nowMs % windowMs) / windowMs) * (this.#counts.get(previousKey) ?? 0));
    if (previous + current >= limit) return [-1, limit];
    // INCRBY, and PEXPIRE for a new key.
    this.commands += current === 0 ? 2 : 1;
    this.#counts.set(currentKey, current + cost);
    return [limit - (current + cost + previous), limit];
  }
}

/** The real `@upstash/ratelimit`, which remembers refusals in each isolate, with a sliding window for each rule. */
export function upstashIn(world: World): System {
  const primary = new Primary();
  const limiters = new Map<string, Ratelimit>();

  function limiterFor(isolate: number, { limit, windowMs }: Limit): Ratelimit {
    const prefix = `${limit}/${windowMs}`;
    const known = limiters.get(`${isolate} ${prefix}`);
    if (known) return known;
    const roundTripMs = roundTripBetweenMs(world.continentOf(isolate), PRIMARY);
    async function evalsha(_hash: string, keys: ScriptKeys, values: ScriptValues): Promise<number[]> {
      await sleep(oneWayMs(roundTripMs));
      const reply = primary.run(keys, values);
      await sleep(oneWayMs(roundTripMs));
      return reply;
    }
    const limiter = new Ratelimit({
      redis: { evalsha } as never,
      limiter: Ratelimit.slidingWindow(limit, `${windowMs} ms`),
      prefix,
    });
    limiters.set(`${isolate} ${prefix}`, limiter);
    return limiter;
  }

  return {
    async decide({ isolate, client, step }) {
      const address = client.headers["cf-connecting-ip"];
      const answers = await Promise.all(
        limitsOn(step).map((limit) => limiterFor(isolate, limit).limit(address)),
      );
      return { admitted: answers.every(({ success }) => success), degraded: false };
    },
    usage: () => ({ ...noUsage(), calls: primary.calls }),
    commands: () => primary.commands,
  };
}
