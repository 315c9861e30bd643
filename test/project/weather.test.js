import { expect, test, vi } from "vitest";
import { startWorld } from "../support/world.js";

test("a real object that queues serves calls in turn, and refuses those that have waited 5 s", async () => {
  const isolates = 5;
  const rules = [{ name: "r", algorithm: "sliding-log", limit: 20, window: "1m", onStoreError: "allow" }];
  const world = await startWorld({ rules, isolates, settings: { storeTimeout: "5500ms" } });
  await world.status();
  // Each call takes 2 s, so three begin within the 5 s.
  await world.control("setConditions", { callsPerSecond: 0.5, overload: "queue" });
  const startMs = performance.now();
  const answers = await Promise.all(
    Array.from({ length: isolates }, async (_, isolate) => ({
      status: await world.status("/", { isolate }),
      atMs: performance.now() - startMs,
    })),
  );
  answers.sort((a, b) => a.atMs - b.atMs);
  expect(answers[2].atMs).toBeGreaterThan(3900);
  expect(answers[3].atMs).toBeGreaterThan(4900);
  await vi.waitFor(() =>
    expect(world.events().map(({ detail }) => detail)).toEqual(["Overloaded", "Overloaded"]),
  );
});
