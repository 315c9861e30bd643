import { sleep } from "../simulation/clock.ts";
import type { World } from "../simulation/world.ts";

/** Far enough apart that an object often recovers in full between two stops, and often does not. */
const SECONDS_BETWEEN_STOPS = 90;
const ISOLATE_LIFE_SECONDS = 600;
const LOST_REPLIES = 0.002;

/** Stops objects uncleanly, evicts them with a reply unsent, loses replies and replaces isolates. Gives the stops made. */
export async function injectFaults(
  world: World,
  { seconds, perSecond, isolates }: { seconds: number; perSecond: number; isolates: number },
): Promise<number> {
  let stops = 0;
  const doomed = new Set<string>();
  world.change({
    lostReplies: LOST_REPLIES,
    evictions: Math.min(LOST_REPLIES, 1 / (30 * perSecond)),
    // At one of its next few steps, so that some stops fall between a write and its confirmation.
    killsAt({ object }) {
      const isKilled = doomed.has(object) && Math.random() < 0.3 && doomed.delete(object);
      if (isKilled) stops++;
      return isKilled;
    },
  });
  for (let second = 0; second < seconds; second++) {
    for (const name of world.objects.byName.keys()) {
      if (Math.random() < 1 / SECONDS_BETWEEN_STOPS) doomed.add(name);
    }
    if (Math.random() < isolates / ISOLATE_LIFE_SECONDS) world.replaceIsolate(world.pickIsolate());
    await sleep(1_000);
  }
  return stops;
}
