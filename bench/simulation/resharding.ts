import { sleep } from "./clock.ts";
import { missedOf, platformTargets } from "./outcome.ts";
import { onSite, type SiteOptions } from "./site.ts";
import { SITE_RULES } from "./site-rules.ts";
import type { World } from "./world.ts";

export interface ReshardingOptions extends SiteOptions {
  /** The values that `shards` takes, in turn. */
  readonly shards?: readonly number[];
  /** How long each stays. */
  readonly seconds?: number;
}

/** Replaces the isolates one by one, so that the old and the new setting run side by side. */
async function rollOut(world: World, isolates: number, durationMs: number): Promise<void> {
  for (let index = 0; index < isolates; index++) {
    await sleep(durationMs / isolates);
    world.replaceIsolate(index);
  }
}

/** `shards` is raised and lowered again under light traffic. More quotas are spent under each value. */
export function resharding(options: ReshardingOptions = {}) {
  const { shards: [first, ...later] = [4, 16, 4], seconds = 30, isolates = 300, spentQuotas = 40 } = options;
  return onSite({ ...options, addresses: 0, settings: { shards: first } }, async (site) => {
    const { world, probes, record } = site;
    await site.calm(seconds, 1);
    record.begin();
    for (const shards of later) {
      world.deploy({ ...SITE_RULES, shards });
      await Promise.all([rollOut(world, isolates, (seconds * 1_000) / 3), site.calm(seconds, 1)]);
      await probes.spendQuotas(spentQuotas);
    }
    const missed = missedOf({ ...(await platformTargets(world)), ...probes.targets });
    return {
      figures: { ...probes.figures, ...record.figures, objects: world.objects.census().called },
      missed,
    };
  });
}
