// A surge scaled down to real objects on workerd: each takes 10 calls a second.

import { expect, test } from "vitest";
import { atOnce, countOf, inTurn } from "../support/time.js";
import { startWorld } from "../support/world.js";

const ISOLATES = 8;
const rules = [
  { name: "per-ip", limit: 120, window: "1m" },
  { name: "login", match: { path: "/login" }, limit: 5, window: "1m" },
  {
    name: "quota",
    match: { path: "/api" },
    key: "header:x-api-key",
    algorithm: "fixed-window",
    limit: 1,
    window: "month",
  },
];

test.each(["throw", "queue"])(
  "where objects %s, a surge lifts no limit, refuses no visitor, and splits them",
  async (overload) => {
    const world = await startWorld({ rules, isolates: ISOLATES, settings: { storeTimeout: "1s" } });
    const spent = { ip: "8.8.8.8", headers: { "x-api-key": "spent" } };
    await world.status("/api", spent);
    await world.status("/api", spent);
    await world.runClock();
    await world.control("setConditions", { callsPerSecond: 10, overload });
    const pathOf = (index) => ["/", "/", "/login", "/api"][index % 4];
    const waves = await inTurn(5, (wave) =>
      atOnce(96, (index) => {
        const ip = pathOf(index) === "/login" ? "8.8.4.4" : `8.${wave}.0.${index}`;
        return world.status(pathOf(index), { ...spent, ip, isolate: index >> 2 });
      }),
    );
    const at = (path) => waves.flatMap((statuses) => statuses.filter((_, index) => pathOf(index) === path));
    expect([new Set(at("/")), countOf(at("/api"), 200)]).toEqual([new Set([200]), 0]);
    expect(countOf(at("/login"), 200)).toBeLessThanOrEqual(5);
    expect(world.events().map(({ event }) => event)).toContain("degraded");
    await world.control("setConditions", {});
    expect(
      (await world.control("dump")).filter(({ name }) => name.includes("#addresses.")).length,
    ).toBeGreaterThanOrEqual(8);
  },
);
