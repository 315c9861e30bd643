// npm run bench:storage -- [KEYS...]. The rows that one object reads and writes as it grows.

import { measureRows, startTables } from "./tables.ts";

const sizes = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [100_000, 1_000_000];
const tables = await startTables();
const results: Record<string, object> = {};
try {
  for (const keys of sizes) {
    const { fill, beside, sweep } = await measureRows(tables.open(String(keys)), keys);
    const count = keys.toLocaleString("en");
    results[`Fill ${count} keys, 250 to a batch`] = fill;
    results[`600 requests under a 1 s rule beside ${count}`] = beside;
    results[`Sweep ${count} expired keys`] = sweep;
  }
} finally {
  await tables.stop();
}
console.table(results);
