import { expect, test } from "vitest";
import { startOrigin, startWorld } from "../support/world.js";
import { openPage } from "./chromium.js";

test("a script on another origin spends no quota on preflights, and reads its refusal", async () => {
  const site = await startOrigin();
  const cors = {
    "access-control-allow-origin": site.url,
    "access-control-allow-credentials": "true",
    "access-control-allow-headers": "x-api-key",
    "access-control-max-age": "0",
  };
  const world = await startWorld({
    rules: [{ name: "r", limit: 2, window: "1m" }],
    handle: (_request, response) => response.writeHead(200, cors).end(),
  });
  const page = await openPage();
  await page.goto(site.url);
  const seen = await page.evaluate(async (url) => {
    const results = [];
    for (let index = 0; index < 3; index++) {
      const { status, headers } = await fetch(url, { credentials: "include", headers: { "x-api-key": "k" } });
      results.push(`${status} ${headers.get("x-ratelimit-remaining")} ${headers.get("retry-after")}`);
    }
    return results;
  }, world.urls[0].href);
  expect(seen).toEqual(["200 1 null", "200 0 null", "429 0 60"]);
  expect(world.origin.received.map(({ method }) => method)).toEqual([
    "OPTIONS",
    "GET",
    "OPTIONS",
    "GET",
    "OPTIONS",
  ]);
});
