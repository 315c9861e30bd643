import type { LocalRedis } from "../scripts/redis.ts";

export interface ObjectUsage {
  readonly calls: number;
  readonly rowsWritten: number;
  readonly rowsRead: number;
  readonly alarmsSet: number;
  /** Each is billed as a call. */
  readonly alarmsRun?: number;
  readonly awakeMs: number;
}

export interface Bill {
  readonly calls: number;
  readonly dollars: number;
}

/** List prices past the included amounts, in dollars. An object is billed for 128 MB. */
const PRICE = {
  call: 0.15e-6,
  rowWritten: 1e-6,
  rowRead: 0.001e-6,
  awakeSecond: 0.128 * 12.5e-6,
  command: 2e-6,
};

export function objectBill(usage: ObjectUsage): Bill {
  const { calls, rowsWritten, rowsRead, alarmsSet, alarmsRun = 0, awakeMs } = usage;
  const rows = (rowsWritten + alarmsSet) * PRICE.rowWritten + rowsRead * PRICE.rowRead;
  return { calls, dollars: (calls + alarmsRun) * PRICE.call + rows + (awakeMs / 1_000) * PRICE.awakeSecond };
}

export const commandDollars = (commands: number): number => commands * PRICE.command;

/** Upstash bills each command, those inside a script too. */
export async function redisBill(redis: LocalRedis): Promise<Bill> {
  const stats = String(await redis.send(["INFO", "commandstats"]));
  let calls = 0;
  let commands = 0;
  for (const [, name = "", count] of stats.matchAll(/cmdstat_(\w+):calls=(\d+)/g)) {
    if (name.startsWith("eval")) calls += Number(count);
    if (name !== "info") commands += Number(count);
  }
  return { calls, dollars: commandDollars(commands) };
}
