// npm run bench:adaptive: an overloaded origin with and without an adaptive rule. Then origins of mixed
// latency, with and without a queue. It takes four minutes, or one with --simulated, which leaves out workerd.

import { runLive } from "./live.ts";
import { CHANGING_MIXES, MIXES, overloadOf, shedPercentOf } from "./mixes.ts";
import { runSimulated } from "./simulated.ts";

const CONTESTANTS = { adaptive: [{ name: "origin", algorithm: "adaptive" }], "no limiter": [] };

for (const [name, rules] of Object.entries(CONTESTANTS)) {
  console.log(`${name}, 200 isolates in simulation`);
  console.table(await runSimulated(rules, 200));
}

const mixes: Record<string, object> = {};
for (const [name, mix] of Object.entries({ ...MIXES, ...CHANGING_MIXES })) {
  let shedPercent = 0;
  for (const isolates of [1, 200]) {
    for (const requestsPerSecond of [20, 500]) {
      const traffic = { isolates, requestsPerSecond, seconds: 60 };
      shedPercent = Math.max(shedPercent, await shedPercentOf(CONTESTANTS.adaptive, mix, traffic));
    }
  }
  mixes[name] = { shedPercent, ...(name in MIXES && (await overloadOf(CONTESTANTS.adaptive, mix, 8))) };
}
console.log("adaptive, mixed latency in simulation: the most shed with no queue, and then at 6× load");
console.table(mixes);

for (const [name, rules] of process.argv.includes("--simulated") ? [] : Object.entries(CONTESTANTS)) {
  console.log(`${name}, 4 isolates on workerd`);
  console.table(await runLive(rules));
}
