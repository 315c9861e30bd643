import { expect, test, vi } from "vitest";
import { regionOf } from "../../src/rules/request/region.ts";
import { DurableObjectStore } from "../../src/stores/durable-object/store.ts";
import { startOperated } from "../support/admin.js";
import { inTurn } from "../support/time.js";
import { startWorld } from "../support/world.js";

const rule = (fields) => ({ name: "r", limit: 1, window: "1m", ...fields });
const key = "192.0.2.1";
const objectsWithRecords = async (world) =>
  (await world.control("dump")).flatMap(({ name, pages }) => (pages ? name : []));

test("each placement names its objects in a way that must never change", async () => {
  const rules = [
    rule({ name: "address" }),
    rule({ name: "key", key: "header:x-api-key" }),
    rule({ name: "site", key: "global" }),
    rule({ name: "hinted", region: "weur" }),
    rule({ name: "regional", placement: "regional" }),
    rule({ name: "dedicated", placement: "dedicated" }),
  ];
  const world = await startWorld({ rules });
  expect(await inTurn(2, () => world.status("/", { ip: "1.1.1.1", headers: { "x-api-key": "k" } }))).toEqual([
    200, 429,
  ]);
  expect(await objectsWithRecords(world)).toEqual([
    "any/any/#global",
    "any/any/#keys",
    "any/any/ip:1.1.1.1",
    "any/apac/#addresses",
    "any/enam/#keys",
    "any/weur/#keys",
  ]);
});

test("an address has one counter, on its own continent, from the gateway, a binding call and the admin API", async () => {
  const world = await startOperated({
    vars: { RULES: JSON.stringify({ rules: [rule({ limit: 5 })], storeTimeout: "20s" }) },
  });
  const ip = "81.2.69.1";
  await world.miniflare.dispatchFetch("https://example.com/", {
    headers: { "cf-connecting-ip": ip },
    cf: { continent: "AS" },
  });
  expect((await world.call("limit", { rule: "r", key: ip })).remaining).toBe(3);
  expect((await world.api("POST", "keys/inspect", { key: ip })).json).toMatchObject([{ remaining: 3 }]);
  expect(await objectsWithRecords(world)).toEqual(["any/weur/#addresses"]);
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
  await store.execute(store.locate("global", { kind: "shared", region: "weur", jurisdiction: "eu" }), []);
  expect(calls).toEqual(["eu", ["eu/weur/#global", { locationHint: "weur" }]]);
});

test("every continent has a region, and so has an unknown place", () => {
  const places = [["NA", -122], ["NA", -74], ["SA"], ["EU", 21], ["AS", 55], ["OC"], ["AF"], ["T1"], []];
  expect(places.map(([continent, longitude]) => regionOf({ continent, longitude })).join(" ")).toBe(
    "wnam enam sam eeur me oc afr enam enam",
  );
});

test("isolates with different shard counts share every quota, and the objects follow the largest", async () => {
  const rules = [rule({ algorithm: "fixed-window", window: "month", key: "header:x-api-key" })];
  const vars = (index) => ({
    RULES: JSON.stringify({ shards: [4, 16, undefined][index], storeTimeout: "20s", rules }),
  });
  const world = await startWorld({ isolates: 3, vars });
  const sendAll = (isolate) =>
    inTurn(40, (index) => world.status("/", { isolate, headers: { "x-api-key": `k${index}` } }));
  expect(await sendAll(0)).toEqual(Array(40).fill(200));
  expect([await sendAll(1), await sendAll(2)].flat()).toEqual(Array(80).fill(429));
  await vi.waitFor(async () => expect((await objectsWithRecords(world)).length).toBeGreaterThan(10));
});
