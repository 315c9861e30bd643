import { expect, test } from "vitest";
import { readRules } from "../../src/config/rules-file.ts";
import { regionOf } from "../../src/rules/request/region.ts";
import { DurableObjectStore } from "../../src/stores/durable-object/store.ts";
import { shardOf } from "../../src/stores/placement.ts";
import { inTurn } from "../support/time.js";
import { startWorld } from "../support/world.js";

const rule = (fields) => ({ name: "r", limit: 1, window: "1m", ...fields });
const key = "192.0.2.1";
const objectNames = async (world) => (await world.control("dump")).map(({ name }) => name);

test("each placement names its objects in a way that must never change", async () => {
  const rules = [
    rule({ name: "shared" }),
    rule({ name: "hinted", region: "weur", shards: 1 }),
    rule({ name: "regional", placement: "regional", shards: 1 }),
    rule({ name: "dedicated", placement: "dedicated" }),
  ];
  const world = await startWorld({ rules });
  expect(await inTurn(2, () => world.status())).toEqual([200, 429]);
  expect(await objectNames(world)).toMatchInlineSnapshot(`
    [
      "any/any/1",
      "any/any/ip:192.0.2.1",
      "any/enam/0",
      "any/weur/0",
    ]
  `);
});

test("a regional rule has one count in each region, for requests and callers alike, and reset reaches all", async () => {
  const world = await startWorld({ rules: [rule({ placement: "regional" })] });
  const from = async (continent, longitude) => {
    const init = { headers: { "cf-connecting-ip": key }, cf: { continent, longitude } };
    return (await world.miniflare.dispatchFetch("https://example.com/", init)).status;
  };
  expect([await from("EU", "2.35"), await from("EU", "-0.12"), await from("AS", "139.7")]).toEqual([
    200, 429, 200,
  ]);
  const free = (...regions) =>
    Promise.all(
      regions.map(async (region) => (await world.call("peek", { rule: "r", key, region })).success),
    );
  expect(await free("weur", "apac", "sam")).toEqual([false, false, true]);
  await world.call("reset", { rule: "r", key });
  expect(await free("weur", "apac")).toEqual([true, true]);
  await expect(world.call("limit", { rule: "r", key })).rejects.toThrow(
    "is regional, so the region must be one of",
  );
});

test("a dedicated object leaves nothing behind", async () => {
  const world = await startWorld({ rules: [rule({ placement: "dedicated" })] });
  await world.send();
  await world.at(720);
  await world.control("runDueAlarms");
  expect(await world.control("dump")).toEqual([{ name: `any/any/ip:${key}`, alarm: null }]);
});

test("a hint and a jurisdiction reach the namespace", async () => {
  // workerd has no jurisdictions, so this one looks at the calls.
  const calls = [];
  const getByName = (...args) => calls.push(args) && { execute: async () => "[]" };
  const store = new DurableObjectStore({ jurisdiction: (name) => calls.push(name) && { getByName } });
  await store.execute(
    shardOf("global", { kind: "shared", shards: 1, region: "weur", jurisdiction: "eu" }),
    [],
  );
  expect(calls).toEqual(["eu", ["eu/weur/0", { locationHint: "weur" }]]);
});

test("every continent has a region, and so has an unknown place", () => {
  const places = [["NA", -122], ["NA", -74], ["SA"], ["EU", 21], ["AS", 55], ["OC"], ["AF"], ["T1"], []];
  expect(places.map(([continent, longitude]) => regionOf({ continent, longitude })).join(" ")).toBe(
    "wnam enam sam eeur me oc afr enam enam",
  );
});

test("raising the shard count never silently renews a daily quota", async () => {
  const daily = rule({ algorithm: "fixed-window", window: "1d" });
  expect(() => readRules({ shards: 16, rules: [rule({ name: "short" }), daily] })).toThrow(
    /^rules: rule "r": shards must be stated.*fresh quota/,
  );
  const vars = (index) => ({
    RULES: JSON.stringify(index ? { shards: 16, rules: [{ ...daily, shards: 4 }] } : { rules: [daily] }),
  });
  const world = await startWorld({ isolates: 2, vars });
  const statuses = await inTurn(
    20,
    async (index) =>
      `${await inTurn(2, (isolate) => world.status("/", { isolate, ip: `192.0.2.${index}` }))}`,
  );
  expect(new Set(statuses)).toEqual(new Set(["200,429"]));
});
