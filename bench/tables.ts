// Runs Tables in workerd, and measures the rows that their work costs.

import { bundle, startWorkerd } from "../scripts/workerd.ts";

export type Call = (method: string, ...args: unknown[]) => Promise<unknown>;
export type Rows = { read: number; written: number; sweeps: number };

const START_MS = Date.UTC(2100, 0, 1);
const HOUR_MS = 3_600_000;
const MONTH_MS = 720 * HOUR_MS;
const KEYS_PER_CALL = 10_000;

export async function startTables(): Promise<{ open: (name: string) => Call; stop: () => Promise<void> }> {
  const miniflare = await startWorkerd({
    ...(await bundle("bench/workers/table.ts")),
    durableObjects: { TABLES: { className: "TableObject", useSQLite: true } },
  });
  const open =
    (name: string): Call =>
    async (...call) => {
      const response = await miniflare.dispatchFetch("http://localhost/", {
        method: "POST",
        body: JSON.stringify([name, ...call]),
      });
      const { result, error } = (await response.json()) as { result: unknown; error?: string };
      if (error) throw new Error(error);
      return result;
    };
  return { open, stop: () => miniflare.dispose() };
}

/** Fills a table with 30-day keys, makes 600 requests beside them under a rule of 1 s, and lets all expire. */
export async function measureRows(
  call: Call,
  keys: number,
): Promise<Record<"fill" | "beside" | "sweep", Rows>> {
  const rows = () => call("rows") as Promise<Rows>;
  for (let first = 0; first < keys; first += KEYS_PER_CALL) {
    await call("admit", { first, count: KEYS_PER_CALL, batch: 250, lifeMs: MONTH_MS, nowMs: START_MS });
  }
  const nowMs = START_MS + HOUR_MS;
  await call("sweepUntil", START_MS, nowMs);
  const fill = await rows();
  await call("admit", { first: keys, count: 600, batch: 1, lifeMs: 2_000, nowMs, stepMs: 1_000 });
  await call("sweepUntil", nowMs + 600_000, nowMs + HOUR_MS);
  const beside = await rows();
  await call("sweepUntil", nowMs + HOUR_MS, nowMs + MONTH_MS);
  return { fill, beside, sweep: await rows() };
}
