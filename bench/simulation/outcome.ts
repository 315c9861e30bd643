import { sleep } from "./clock.ts";
import type { Platform } from "./platform.ts";
import type { World } from "./world.ts";

/** What every scenario takes. The conditions replace those of production. */
export interface ScenarioOptions extends Platform {
  readonly seed?: number;
  readonly isolates?: number;
}

export interface Outcome<Figures = object> {
  readonly figures: Figures;
  /** The targets that it missed. */
  readonly missed: readonly string[];
}

export const percent = (count: number, of: number): number => (100 * count) / of;

/** Takes each target with whether it was met. */
export const missedOf = (targets: Record<string, boolean>): string[] =>
  Object.keys(targets).filter((target) => !targets[target]);

/** Longer than `waitUntil` allows, so that whatever will be cut off has been. */
const SETTLE_MS = 40_000;

/** Lets all work end, and gives the targets that every scenario shares. */
export async function platformTargets(world: World, abandonsCalls = false): Promise<Record<string, boolean>> {
  await sleep(SETTLE_MS);
  const { cutOffAtResponse, cutOffAfter30s, tooManySubrequests, failedInBackground } = world.violations;
  return {
    "every request is answered": world.unanswered === 0,
    "no work is cut off": cutOffAfter30s === 0 && (abandonsCalls || cutOffAtResponse === 0),
    "no request passes the cap on subrequests": tooManySubrequests === 0,
    "no background work throws": failedInBackground === 0,
  };
}
