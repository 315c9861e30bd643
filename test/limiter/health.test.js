import { expect, test } from "vitest";
import { sleep } from "../../bench/simulation/clock.ts";
import { inWorld } from "../../bench/simulation/world.ts";

const login = { name: "login", limit: 5, window: "1h" };
const from = (address) => ({ headers: { "cf-connecting-ip": address } });

test.each([
  ["error", 15_000],
  ["error", 600_000],
  ["silence", 600_000],
])("an earlier %s does not make slow answers %i ms later an outage", async (failure, laterMs) => {
  const statuses = await inWorld({ isolates: 2, roundTripMs: 20, rules: [login] }, async (world) => {
    for (let count = 0; count < 5; count++) await world.send(0, from("8.8.8.8"));
    world.change({ outage: () => failure });
    await world.send(1, from("8.8.8.9"));
    world.change({ outage: undefined });
    await sleep(laterMs);
    world.change({ roundTripMs: 2500 });
    const answers = await Promise.all([1, 1, 1].map((isolate) => world.send(isolate, from("8.8.8.8"))));
    return answers.map(({ status }) => status);
  });
  expect(statuses).toEqual([503, 503, 503]);
});

test("a new isolate follows a redirect within a short storeTimeout", async () => {
  const rules = { storeTimeout: "100ms", shards: 8, rules: [login] };
  const answer = await inWorld({ isolates: 2, roundTripMs: 20, rules }, async (world) => {
    for (let count = 0; count < 20; count++) {
      await world.send(0, from(`8.8.8.${count}`));
      await sleep(500);
    }
    return world.send(1, from("8.8.4.4"));
  });
  expect(answer).toMatchObject({ status: 200, degraded: false });
  expect(answer.waitedMs).toBeGreaterThanOrEqual(40);
});
