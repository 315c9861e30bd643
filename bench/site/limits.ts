import { readRules } from "../../src/config/rules-file.ts";
import { DETACHED } from "../../src/limiter/background.ts";
import { Deployment } from "../../src/runtime/deployment.ts";
import type { Selection } from "../../src/runtime/selection.ts";
import { MemoryStore } from "../../src/stores/memory.ts";
import type { Limit } from "../simulation/peak-use.ts";
import { SHIPPED_RULES, shippedLimit } from "../simulation/site-rules.ts";
import type { Step } from "./visits.ts";

const runtime = new Deployment({ configFor: () => readRules(SHIPPED_RULES), log() {} }).runtime({
  COUNTERS: new MemoryStore(),
});
const byName = new Map<string, Limit>();
const byStep = new WeakMap<Step, readonly Limit[]>();

function match({ method, path }: Step): Limit[] {
  const headers = new Headers({ "cf-connecting-ip": "192.0.2.1" });
  const visit = runtime.visit({ url: `https://example.com${path}`, method, headers });
  // No shipped rule reads a body or looks an account up, so the answer comes at once.
  const selection = runtime.selector.select(visit, DETACHED, async () => undefined) as Partial<Selection>;
  return (selection.checks ?? []).map(({ rule: { name } }) => {
    if (!byName.has(name)) byName.set(name, shippedLimit(name));
    return byName.get(name) as Limit;
  });
}

/** The shipped limits that a request falls under. Each rule's is always the same object. */
export function limitsOn(step: Step): readonly Limit[] {
  if (!byStep.has(step)) byStep.set(step, match(step));
  return byStep.get(step) as readonly Limit[];
}
