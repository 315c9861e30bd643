import { totalUsage } from "../simulation/usage.ts";
import type { World } from "../simulation/world.ts";
import type { System } from "./system.ts";

/** The real runtime and objects, with the control plane's use counted beside the counters'. */
export const edgelimitIn = (world: World): System => ({
  decide: ({ isolate, client, step }) =>
    world.send(isolate, { headers: client.headers, method: step.method, path: step.path }),
  usage: () => totalUsage([world.objects.census().usage, world.controlObjects.census().usage]),
});
