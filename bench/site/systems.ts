import { SHIPPED_RULES } from "../simulation/site-rules.ts";
import type { World, WorldOptions } from "../simulation/world.ts";
import { edgelimitIn } from "./edgelimit.ts";
import { objectPerKey } from "./object-per-key.ts";
import type { System } from "./system.ts";
import { upstashIn } from "./upstash.ts";

export interface Entrant {
  readonly start: (world: World) => System;
  readonly world?: Partial<WorldOptions>;
  /** Its store is a model, to which no fault can be done. */
  readonly isPeer?: boolean;
}

const EXACT_RULES = {
  ...SHIPPED_RULES,
  rules: SHIPPED_RULES.rules.map((rule) => ({ ...rule, consistency: "exact" })),
};

export const SYSTEMS: Readonly<Record<string, Entrant>> = {
  edgelimit: { start: edgelimitIn },
  "edgelimit-exact": { start: edgelimitIn, world: { rules: EXACT_RULES } },
  "edgelimit-dashboard": { start: edgelimitIn, world: { hasDashboard: true } },
  upstash: { start: upstashIn, isPeer: true },
  "object-per-key": { start: () => objectPerKey(false), isPeer: true },
  "object-per-key-warm": { start: () => objectPerKey(true), isPeer: true },
};
