import { outage } from "./outage.ts";
import type { Outcome, ScenarioOptions } from "./outcome.ts";
import { resharding } from "./resharding.ts";
import { siteWide } from "./site-wide.ts";
import { ramp, recovery, step } from "./surges.ts";

export { outage, ramp, recovery, resharding, siteWide, step };

/** The rows of one table, by label. */
type Rows = Record<string, (options: ScenarioOptions) => Promise<Outcome>>;

function steps(perSecond: number, seconds: number): Rows {
  return {
    "50,000 addresses": (options) => step({ ...options, perSecond, seconds }),
    "20 addresses": (options) => step({ ...options, perSecond, seconds, addresses: 20 }),
    "invented keys": (options) => step({ ...options, perSecond, seconds, inventsKeys: true }),
  };
}

function outages(): Rows {
  const rows: Rows = {};
  for (const key of ["header:x-api-key", "global"] as const) {
    for (const failure of ["error", "silence"] as const) {
      rows[`${key}, ${failure}`] = (options) => outage({ ...options, key, failure });
    }
  }
  return rows;
}

const SITE_WIDE_LIMITS = [
  { limit: 1_000, windowSeconds: 1 },
  { limit: 4_000, windowSeconds: 1 },
  { limit: 10_000, windowSeconds: 10 },
  { limit: 1_000_000, windowSeconds: 10 },
];

function siteWideTable(spread: ScenarioOptions & { uneven?: boolean; rampSeconds?: number }): Rows {
  const rows: Rows = {};
  for (const algorithm of ["sliding-window", "fixed-window", "token-bucket"]) {
    for (const size of SITE_WIDE_LIMITS) {
      rows[`${algorithm} ${size.limit}/${size.windowSeconds}s`] = (options) =>
        siteWide({ ...options, ...spread, ...size, algorithm });
    }
  }
  return rows;
}

/** What `npm run simulate` runs, by name. */
export const SCENARIOS: Record<string, Rows> = {
  "step-5000": steps(5_000, 20),
  "step-50000": steps(50_000, 13),
  ramp: { "to 50,000 in 60 s": ramp },
  recovery: { "50,000 for 13 s": recovery },
  shards: { "4, 16, 4": resharding },
  outage: outages(),
  "global-32": siteWideTable({ isolates: 32, uneven: true }),
  "global-1000": siteWideTable({ isolates: 1_000, rampSeconds: 20 }),
  "global-worldwide": siteWideTable({ isolates: 1_000, rampSeconds: 20, hasGeography: true }),
};
