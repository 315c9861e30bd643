import { missedOf, percent, platformTargets, type ScenarioOptions } from "./outcome.ts";
import { type Admission, peakUse } from "./peak-use.ts";
import { PRODUCTION } from "./platform.ts";
import { arrivals, inWorld } from "./world.ts";

export interface SiteWideOptions extends ScenarioOptions {
  readonly algorithm: string;
  readonly limit: number;
  readonly windowSeconds: number;
  readonly perSecond?: number;
  /** The time that traffic takes to reach its full rate. */
  readonly rampSeconds?: number;
  /** The shares are taken over the second half. The limit is checked throughout. */
  readonly seconds?: number;
  /** The busiest isolates get many times the traffic of the quietest. */
  readonly uneven?: boolean;
}

/** One `key: global` rule. Its object is 20 ms away, unless `hasGeography` is set. */
export function siteWide(options: SiteWideOptions) {
  const { algorithm, limit, windowSeconds, uneven, hasGeography = false } = options;
  const { isolates = 1_000, perSecond = 5_000, rampSeconds = 0, seconds = 60 } = options;
  const rules = [{ name: "site", key: "global", algorithm, limit, window: `${windowSeconds}s` }];
  const rate = (second: number): number => perSecond * (second < rampSeconds ? second / rampSeconds : 1);
  const headers = { "cf-connecting-ip": "192.0.2.1" };

  return inWorld(
    { ...PRODUCTION, roundTripMs: 20, ...options, hasGeography, isolates, rules },
    async (world) => {
      const admissions: Admission[] = [];
      const steady = { answered: 0, admitted: 0, waited: 0, degraded: 0 };
      await arrivals(seconds, rate, async () => {
        const answer = await world.send(Math.floor(Math.random() ** (uneven ? 2.5 : 1) * isolates), {
          headers,
        });
        if (!answer) return;
        const { atMs, waitedMs, admitted, degraded } = answer;
        if (admitted) admissions.push({ atMs, waitedMs });
        if (atMs < seconds * 500 || atMs >= seconds * 1_000) return;
        steady.answered++;
        steady.admitted += Number(admitted);
        steady.waited += Number(waitedMs > 0);
        steady.degraded += Number(degraded);
      });
      const platform = await platformTargets(world);
      const allowed = Math.min(steady.answered, (limit / windowSeconds) * (seconds / 2));
      const figures = {
        peakPercent: percent(
          peakUse(admissions, { algorithm, limit, windowMs: windowSeconds * 1_000 }),
          limit,
        ),
        usedPercent: percent(steady.admitted, allowed),
        waitedPercent: percent(steady.waited, steady.answered),
        degradedPercent: percent(steady.degraded, steady.answered),
        callsPerSecond: world.objects.census().usage.calls / seconds,
      };
      const leastPercent = algorithm === "sliding-window" && windowSeconds <= 1 ? 70 : 85;
      const use: Record<string, boolean> =
        limit / windowSeconds > perSecond
          ? { "under 0.1% refused": figures.usedPercent > 99.9 }
          : { [`at least ${leastPercent}% admitted`]: figures.usedPercent >= leastPercent };
      // The targets for use are set for a near object.
      const targets = { ...platform, "never over": figures.peakPercent <= 100, ...(!hasGeography && use) };
      return { figures, missed: missedOf(targets) };
    },
  );
}
