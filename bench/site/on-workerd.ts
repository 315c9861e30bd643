import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { bundle, startWorkerd } from "../../scripts/workerd.ts";
import type { ObjectUsage } from "../bill.ts";
import { SHIPPED_RULES } from "../simulation/site-rules.ts";
import type { Arrival } from "./overlay.ts";
import type { Entrant } from "./systems.ts";

export interface WorkerdOptions {
  readonly isolates: number;
  readonly roundTripMs: number;
  /** When the objects' use is read, from the start of the run. */
  readonly durationMs: number;
}

export interface WorkerdRun {
  readonly startedAtMs: number;
  readonly answers: readonly { readonly waited: boolean; readonly admitted: boolean }[];
  readonly usage: Required<ObjectUsage>;
}

async function workersFor({ world }: Entrant, { isolates, roundTripMs }: WorkerdOptions) {
  const inObjects = (className: string) => ({ className, scriptName: "objects", useSQLite: true });
  const shared = {
    bindings: {
      RULES: JSON.stringify(world?.rules ?? SHIPPED_RULES),
      CONDITIONS: { roundTripMs },
      ...(world?.hasDashboard && { ADMIN_TOKEN: randomUUID() }),
    },
    durableObjects: { COUNTERS: inObjects("CounterShard"), CONTROL: inObjects("ControlPlane") },
    unsafeDirectSockets: [{ host: "127.0.0.1", port: 0 }],
  };
  const site = await bundle("bench/workers/site.ts");
  return [
    ...Array.from({ length: isolates }, (_, index) => ({ name: `site-${index}`, ...site, ...shared })),
    { name: "objects", ...(await bundle("bench/workers/weathered-objects.ts")), ...shared },
  ];
}

/** Plays the arrivals to real isolates and objects, in real time. */
export async function runOnWorkerd(
  entrant: Entrant,
  arrivals: readonly Arrival[],
  options: WorkerdOptions,
): Promise<WorkerdRun> {
  const workers = await workersFor(entrant, options);
  const miniflare = await startWorkerd({ workers });
  try {
    const urls = await Promise.all(workers.map(({ name }) => miniflare.unsafeGetDirectURL(name)));
    const startedAtMs = Date.now();
    const until = (atMs: number): Promise<void> => sleep(Math.max(0, startedAtMs + atMs - Date.now()));
    const answers = await Promise.all(
      arrivals.map(async ({ atMs, isolate, client, step }) => {
        await until(atMs);
        const body = JSON.stringify({ method: step.method, path: step.path, headers: client.headers });
        const response = await fetch(urls[isolate] as URL, { method: "POST", body });
        if (!response.ok) throw new Error(`An isolate answered ${response.status}: ${await response.text()}`);
        return (await response.json()) as WorkerdRun["answers"][number];
      }),
    );
    await until(options.durationMs);
    const usage = (await (await fetch(urls.at(-1) as URL)).json()) as WorkerdRun["usage"];
    return { startedAtMs, answers, usage };
  } finally {
    await miniflare.dispose();
  }
}
