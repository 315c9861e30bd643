import { describe, expect, test } from "vitest";
import { meterOf } from "../support/counter.js";
import { STORES, startMemory, startUpstash } from "./stores.js";

const TERMS = JSON.stringify({ limit: 10, name: 'a "b" \\ / % é 😀' }, null, "\t");
const honest = meterOf({ algorithm: "token-bucket", windowMs: 3_600_000, terms: TERMS });
const altered = { ...honest, limit: 1e14, terms: '{"limit":1e14}' };
const withoutTerms = { ...honest, terms: undefined };

async function run(store, kind, meters, cost) {
  const items = [meters].flat().map((meter) => ({ meter, cost }));
  const ticket = kind === "reset" ? undefined : { id: "t", idempotent: true };
  return (await store.execute([{ kind, subject: "s", items, ticket }]))[0][0];
}

const isAccepted = async (...args) => (await run(...args)).waitMs === 0;

describe.each(STORES)("$name", ({ start }) => {
  test("other terms on any item change nothing, and leave the ticket open", async () => {
    const store = await start();
    const first = { ...honest, id: "first" };
    await run(store, "charge", [first, honest], 10);
    await store.at(1);
    for (const kind of ["settle", "renew", "refund"])
      expect(await isAccepted(store, kind, [first, altered], 11)).toBe(false);
    for (const meter of [first, honest]) expect((await run(store, "peek", meter, 1)).remaining).toBe(0);
    expect(await run(store, "settle", honest, 4)).toMatchObject({ waitMs: 0, remaining: 6 });
  });

  test("a charge or a settlement with no terms is accepted", async () => {
    const store = await start();
    for (const [charged, settled] of [
      [withoutTerms, honest],
      [honest, withoutTerms],
    ]) {
      await run(store, "charge", charged, 10);
      expect(await run(store, "settle", settled, 0)).toMatchObject({ waitMs: 0, remaining: 10 });
    }
  });

  test("a repeat replaces the terms, and a reset or a renewal keeps them", async () => {
    const store = await start();
    const upgraded = { ...honest, limit: 20, terms: "20" };
    await run(store, "charge", honest, 1);
    await run(store, "charge", upgraded, 1);
    await run(store, "reset", upgraded, 0);
    expect(await isAccepted(store, "renew", withoutTerms, 1)).toBe(true);
    expect(await isAccepted(store, "settle", honest, 1)).toBe(false);
    expect(await isAccepted(store, "settle", upgraded, 1)).toBe(true);
  });
});

test("a slot keeps its terms when it is renewed", async () => {
  const store = startMemory();
  const slot = meterOf({ algorithm: "concurrency", terms: TERMS });
  await run(store, "charge", slot, 1);
  expect(await isAccepted(store, "renew", slot, 1)).toBe(true);
  expect(await isAccepted(store, "renew", { ...slot, terms: "other" }, 1)).toBe(false);
});

test("a receipt in Redis has no string value and no escape, which an older script could not write back", async () => {
  const store = await startUpstash();
  await run(store, "charge", honest, 1);
  const { charges } = JSON.parse(await store.redis.send(["GET", "edgelimit:1:s #t"]));
  const [[name, value]] = Object.entries(charges.m[3]);
  expect(name).toMatch(/^[\w%]+$/);
  expect([decodeURIComponent(name), value]).toEqual([TERMS, true]);
});
