import type { ObjectUsage } from "../bill.ts";

export type Usage = Record<keyof ObjectUsage | "overloadedCalls", number>;

export const noUsage = (): Usage => ({
  calls: 0,
  overloadedCalls: 0,
  rowsRead: 0,
  rowsWritten: 0,
  alarmsSet: 0,
  alarmsRun: 0,
  awakeMs: 0,
});

const METERS = Object.keys(noUsage()) as (keyof Usage)[];

export function totalUsage(usages: Iterable<Usage>): Usage {
  const total = noUsage();
  for (const usage of usages) for (const meter of METERS) total[meter] += usage[meter];
  return total;
}

export function usageBetween(earlier: Usage, later: Usage): Usage {
  const difference = noUsage();
  for (const meter of METERS) difference[meter] = later[meter] - earlier[meter];
  return difference;
}
