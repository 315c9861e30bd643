import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { readRules } from "../../src/config/rules-file.ts";
import type { Limit } from "./peak-use.ts";

export const SHIPPED_RULES: { rules: object[] } = parse(
  readFileSync(`${import.meta.dirname}/../../rules.yaml`, "utf8"),
);

export const QUOTA = {
  name: "quota",
  match: { path: "/api/*" },
  key: "header:x-api-key",
  algorithm: "fixed-window",
  limit: 20,
  window: "month",
};

/** The shipped rules, and a monthly quota for each API key. */
export const SITE_RULES: object = { ...SHIPPED_RULES, rules: [...SHIPPED_RULES.rules, QUOTA] };

export function shippedLimit(name: string): Limit {
  const rule = readRules(SHIPPED_RULES).rules.find((each) => each.name === name);
  if (!rule || !("window" in rule)) throw new Error(`rules.yaml has no limit named ${name}.`);
  return { algorithm: rule.algorithm, limit: Number(rule.limit), windowMs: Number(rule.window) };
}
