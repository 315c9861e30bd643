import { missedOf, percent, platformTargets, type ScenarioOptions } from "./outcome.ts";
import { PRODUCTION } from "./platform.ts";
import { arrivals, inWorld } from "./world.ts";

const WINDOW_SECONDS = 10;
/** Silence takes 10 s to count as an outage, so the first two windows are measured apart. */
const EARLY_SECONDS = 20;
const NEAR_LIMIT_PERCENT = { least: 25, most: 150 };

export interface OutageOptions extends ScenarioOptions {
  readonly key?: "global" | "header:x-api-key";
  readonly failure?: "error" | "silence";
  /** In each 10 s. */
  readonly limit?: number;
  readonly seconds?: number;
}

/** All isolates use one key at two thirds of its limit. Then every object fails, and the load rises tenfold. */
export function outage(options: OutageOptions = {}) {
  const { key = "header:x-api-key", failure = "error", limit = 3_000, seconds = 40 } = options;
  const rules = [{ name: "shared", key, limit, window: `${WINDOW_SECONDS}s` }];
  const allowedPerSecond = limit / WINDOW_SECONDS;
  const headers = { "cf-connecting-ip": "192.0.2.1", "x-api-key": "shared" };
  return inWorld({ ...PRODUCTION, isolates: 300, ...options, rules }, async (world) => {
    async function offer(forSeconds: number, timesTheLimit: number): Promise<() => number> {
      let admitted = 0;
      await arrivals(forSeconds, allowedPerSecond * timesTheLimit, async () => {
        if ((await world.send(world.pickIsolate(), { headers }))?.admitted) admitted++;
      });
      // Some answers are still to come, so the share is read later.
      return () => percent(admitted, allowedPerSecond * forSeconds);
    }
    await offer(30, 2 / 3);
    world.change({ outage: () => failure });
    const early = await offer(EARLY_SECONDS, 20 / 3);
    const late = await offer(seconds, 20 / 3);
    // A call that is never answered can only be abandoned.
    const platform = await platformTargets(world, failure === "silence");
    const { least, most } = NEAR_LIMIT_PERCENT;
    const missed = missedOf({
      ...platform,
      [`at most ${most}% of the limit is admitted`]: Math.max(early(), late()) <= most,
      [`at least ${least}% of the limit is admitted once the outage is known`]: late() >= least,
    });
    return { figures: { first20sPercent: early(), laterPercent: late() }, missed };
  });
}
