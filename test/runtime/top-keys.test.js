import { expect, test } from "vitest";
import { TopKeys } from "../../src/runtime/top-keys.ts";

test("only the busiest keys stay once there are too many", () => {
  const keys = new TopKeys({ maxKeys: 3, keysKept: 2, countOf: ({ count }) => count });
  const names = () => keys.busiestFirst().map(({ name }) => name);
  for (const name of ["a", "b", "c"]) keys.add(name, { name, count: 1 });
  keys.get("c").count = 5;
  expect([names(), keys.isExact]).toEqual([["c", "a", "b"], true]);
  keys.add("d", { name: "d", count: 2 });
  expect([names(), keys.isExact, keys.get("a")]).toEqual([["c", "d"], false, undefined]);
});
