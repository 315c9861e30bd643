import { objectBill } from "../bill.ts";
import { elapsedMs } from "./clock.ts";
import { missedOf, platformTargets } from "./outcome.ts";
import { onSite, type Site, type SiteOptions } from "./site.ts";
import { GRACE_SECONDS } from "./surge-record.ts";
import { usageBetween } from "./usage.ts";

const CALM_SECONDS = 15;

/** Two quiet periods differ a little by chance, so this much more still counts as back to normal. */
const NORMAL_FACTOR = 1.25;

export interface SurgeOptions extends SiteOptions {
  readonly perSecond?: number;
  readonly seconds?: number;
}

async function surgeOn(site: Site, seconds: number, perSecond: number, rampSeconds: number) {
  await site.calm(CALM_SECONDS);
  const beganAtMs = elapsedMs();
  await site.surge(seconds, perSecond, rampSeconds);
  const objects = site.world.objects.census(beganAtMs).called;
  const platform = await platformTargets(site.world);
  return {
    figures: { ...site.probes.figures, ...site.record.figures, objects },
    targets: { ...platform, ...site.probes.targets },
  };
}

/** Traffic jumps from 100 requests a second. */
export function step({ perSecond = 5_000, seconds = 20, ...options }: SurgeOptions = {}) {
  if (seconds <= GRACE_SECONDS) throw new RangeError(`A step must last more than ${GRACE_SECONDS} s.`);
  return onSite(options, async (site) => {
    const { figures, targets } = await surgeOn(site, seconds, perSecond, 0);
    const missed = missedOf({
      ...targets,
      "nothing is degraded after 10 s": figures.lastDegradedSeconds <= GRACE_SECONDS,
      "no address is over its limit after 10 s": figures.topAddressPercent <= 100,
    });
    return { figures, missed };
  });
}

/** Traffic rises evenly from 100 requests a second. */
export function ramp({ perSecond = 50_000, seconds = 60, ...options }: SurgeOptions = {}) {
  return onSite(options, async (site) => {
    const { figures, targets } = await surgeOn(site, seconds, perSecond, seconds);
    return {
      figures,
      missed: missedOf({ ...targets, "under 0.1% degraded": figures.degradedPercent < 0.1 }),
    };
  });
}

async function costOf(site: Site, period: () => Promise<void>) {
  const { answered, world } = site;
  const start = world.objects.census();
  await period();
  const { called, holdingStorage, usage } = world.objects.census(start.atMs);
  const { dollars } = objectBill(usageBetween(start.usage, usage));
  return { called, holdingStorage, dollarsPerMillion: (dollars * 1e6) / (site.answered - answered) };
}

export interface RecoveryOptions extends SurgeOptions {
  /** From the end of the surge to the end of the run. */
  readonly afterSeconds?: number;
  /** The length of the calm periods that are compared. */
  readonly measuredSeconds?: number;
}

/** The number and cost of objects before a surge, during it, and an hour later. */
export function recovery(options: RecoveryOptions = {}) {
  const { perSecond = 50_000, seconds = 13, afterSeconds = 3_600, measuredSeconds = 300 } = options;
  return onSite(options, async (site) => {
    await site.calm(CALM_SECONDS);
    const before = await costOf(site, () => site.calm(measuredSeconds));
    const during = await costOf(site, () => site.surge(seconds, perSecond));
    await site.calm(afterSeconds - measuredSeconds);
    const after = await costOf(site, () => site.calm(measuredSeconds));
    const missed = missedOf({
      ...(await platformTargets(site.world)),
      ...site.probes.targets,
      "the number of objects in use is back to normal": after.called <= before.called * NORMAL_FACTOR,
      "the cost is back to normal": after.dollarsPerMillion <= before.dollarsPerMillion * NORMAL_FACTOR,
    });
    return { figures: { ...site.probes.figures, ...site.record.figures, before, during, after }, missed };
  });
}
