// npm run bench:rules -- [PART OF A NAME]. The CPU time to read large rules files, and to check and compile them.

import { EnvoyConfig } from "../src/config/envoy/config.ts";
import { readRules } from "../src/config/rules-file.ts";
import { readDocument } from "../src/config/yaml.ts";
import { RuleSet } from "../src/rules/rule-set.ts";
import { RulesError } from "../src/rules/schema/errors.ts";

const lines = (count: number, lineAt: (index: number) => string): string =>
  Array.from({ length: count }, (_, index) => `${lineAt(index)}\n`).join("");

const overrides = (count: number, entryAt: (index: number) => string): string =>
  "rules:\n  - name: api\n    key: caller\n    limit: 10\n    window: 1m\n    overrides:\n" +
  `      first: &tier { limit: 5 }\n${lines(count, (index) => `      ${entryAt(index)}`)}`;

const descriptors = (count: number, field: string): string =>
  `domain: shop\ndescriptors:\n${lines(count, (index) => `- ${field}: k${index}`)}`;

const FILES: Record<string, string> = {
  "20,000 overrides": overrides(20_000, (index) => `customer-${index}: 100`),
  "a mapping of 1 MB": overrides(40_000, (index) => `customer-${index}: 10`),
  "20,000 aliases": overrides(20_000, (index) => `customer-${index}: *tier`),
  "20,000 merge keys": overrides(20_000, (index) => `customer-${index}: { <<: *tier }`),
  "20,000 mistakes": overrides(20_000, (index) => `customer-${index}: many`),
  "20,000 syntax errors": overrides(20_000, (index) => `customer-${index}: a: b`),
  "a list of 20,000": `rules: []\ndeny:\n${lines(20_000, (index) => `  - 10.0.${index >> 8}.${index % 256}`)}`,
  "1 MB of nested lists": "[".repeat(1_000_000),
  "20,000 empty documents": `${"---\n".repeat(20_000)}rules: []`,
  "Envoy, 50,000 descriptors": descriptors(50_000, "key"),
  "Envoy, 50,000 wrong descriptors": descriptors(50_000, "kye"),
};

function compile(source: string): void {
  const config = readRules(source);
  new RuleSet(config);
}

/** The time is the main thread's, since the collector's and compiler's threads run beside it. */
function measure(work: () => unknown): { cpuMs: number; problems: number } {
  const start = process.threadCpuUsage();
  let problems = 0;
  try {
    work();
  } catch (error) {
    if (!(error instanceof RulesError)) throw error;
    problems = error.problems.length;
  }
  const { user, system } = process.threadCpuUsage(start);
  return { cpuMs: Math.round((user + system) / 1_000), problems };
}

const results: Record<string, object> = {};
for (const [name, source] of Object.entries(FILES)) {
  if (!name.includes(process.argv[2] ?? "")) continue;
  const whole = measure(() => (name.startsWith("Envoy") ? new EnvoyConfig(source) : compile(source)));
  results[name] = {
    kB: Math.round(source.length / 1_000),
    "in all, ms": whole.cpuMs,
    "YAML alone, ms": measure(() => readDocument(source, name)).cpuMs,
    problems: whole.problems,
  };
}
console.table(results);
