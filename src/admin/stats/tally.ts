import { refuses } from "../../limiter/check.ts";
import { type RequestResult, refusingRules, shadowRefusals } from "../../runtime/result.ts";
import type { Observer } from "../../runtime/runtime.ts";
import { TopKeys } from "../../runtime/top-keys.ts";
import {
  type Counts,
  LATENCY_BOUNDS_MS,
  MAX_KEYS,
  type RefusedKey,
  type RuleCounts,
  type StoreCounts,
  zeroRuleCounts,
  zeroStoreCounts,
} from "./counts.ts";

const noKeys = (): TopKeys<RefusedKey> =>
  new TopKeys({ maxKeys: 8 * MAX_KEYS, keysKept: MAX_KEYS, countOf: ([, , count]) => count });

/** What one isolate has decided since it last reported. */
export class Tally implements Observer {
  #rules = new Map<string, RuleCounts>();
  #stores = new Map<string, StoreCounts>();
  #keys = noKeys();

  /** A refused request counts only under the rules that refused it, and once under each. */
  decided(result: RequestResult): void {
    const { outcome, verdicts, shedding = [], degraded, waitedMs, rejection } = result;
    const count = (field: keyof RuleCounts, rules: readonly { readonly reportedName: string }[]): void => {
      for (const name of new Set(rules.map((rule) => rule.reportedName))) this.#countsFor(name)[field]++;
    };
    if (outcome !== "admitted") {
      const rules = rejection ? [{ reportedName: `(${rejection.reason})` }] : refusingRules(result);
      count("refused", rules);
      if (degraded) count("degraded", rules);
      for (const { check } of verdicts.filter(refuses))
        this.#countKey(check.cacheKey, check.rule.reportedName, check.subject);
      return;
    }
    const rules = [...verdicts.map(({ check }) => check.rule), ...shedding.map(({ rule }) => rule)];
    count("admitted", rules);
    count("shadowRefused", shadowRefusals(result));
    if (degraded) count("degraded", rules);
    if (result.delayMs + waitedMs === 0) return;
    // Where no rule has a `wait`, the caller chose to wait, and it counts under them all.
    const callerWaited = verdicts.every(({ check }) => check.rule.waitMs === 0);
    const delaying = verdicts.filter(
      ({ check, reading }) =>
        reading.delayMs > 0 || (waitedMs > 0 && (callerWaited || check.rule.waitMs > 0)),
    );
    count(
      "delayed",
      delaying.map(({ check }) => check.rule),
    );
  }

  called(store: string, elapsedMs: number, failed: boolean): void {
    const counts = this.#stores.get(store) ?? zeroStoreCounts();
    this.#stores.set(store, counts);
    const bin = LATENCY_BOUNDS_MS.findLastIndex((boundMs) => elapsedMs > boundMs) + 1;
    counts.bins[bin] = (counts.bins[bin] ?? 0) + 1;
    counts.calls++;
    counts.totalMs += elapsedMs;
    if (failed) counts.failed++;
  }

  /** Hands the counts over, and starts again. */
  take(): Counts {
    const counts = {
      rules: [...this.#rules],
      stores: [...this.#stores],
      keys: this.#keys.busiestFirst().slice(0, MAX_KEYS),
    };
    [this.#rules, this.#stores, this.#keys] = [new Map(), new Map(), noKeys()];
    return counts;
  }

  #countsFor(rule: string): RuleCounts {
    let counts = this.#rules.get(rule);
    if (!counts) {
      counts = zeroRuleCounts();
      this.#rules.set(rule, counts);
    }
    return counts;
  }

  #countKey(cacheKey: string, rule: string, subject: string): void {
    const known = this.#keys.get(cacheKey);
    if (known) known[2]++;
    else this.#keys.add(cacheKey, [rule, subject, 1]);
  }
}
