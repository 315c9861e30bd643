import { parseList } from "structured-headers";
import { describe, expect, test } from "vitest";
import { bundleText } from "../../scripts/workerd.ts";
import { send, startWorld } from "../support/world.js";

describe("with Hono's cors()", () => {
  const APP = "https://app.example.com";

  /** The responses to an admitted, a refused and a denied request from `origin`. */
  async function answers(order, options, origin = APP) {
    const code = await bundleText(`
      import { Hono } from "hono";
      import { cors } from "hono/cors";
      import { MemoryStore, rateLimit } from "./src/index.ts";
      const limit = rateLimit({ rules: { rules: [{ name: "r", limit: 1, window: "1h" }], deny: ["192.0.2.9"] } });
      const policy = cors(${JSON.stringify(options)});
      const app = new Hono().use(${order === "before" ? "policy, limit" : "limit, policy"}).get("/", (c) => c.text("ok"));
      const env = { COUNTERS: new MemoryStore() };
      export default { fetch: (request, _env, context) => app.fetch(request, env, context) };
    `);
    const extra = [{ name: "app", ...code, unsafeDirectSockets: [{ host: "127.0.0.1" }] }];
    const url = await (await startWorld({ extra })).miniflare.unsafeGetDirectURL("app");
    const from = (ip) => send(url, "/", { ip, headers: { origin } });
    const responses = [await from("192.0.2.1"), await from("192.0.2.1"), await from("192.0.2.9")];
    expect(responses.map(({ status }) => status)).toEqual([200, 429, 403]);
    return responses.map(({ headers }) => ({
      origin: headers["access-control-allow-origin"],
      credentials: headers["access-control-allow-credentials"],
      exposed: headers["access-control-expose-headers"]?.split(/, ?/),
    }));
  }

  test("before the limiter, scripts can read both its fields and ours", async () => {
    const [admitted, refused, denied] = await answers("before", { exposeHeaders: ["X-App"] });
    expect(admitted.exposed).toEqual(expect.arrayContaining(["X-App", "RateLimit"]));
    expect(refused.exposed).toEqual(expect.arrayContaining(["X-App", "RateLimit", "Retry-After"]));
    expect(denied.exposed).toEqual(["X-App"]);
  });

  test("after the limiter, which answers refusals without it, scripts can read ours", async () => {
    const [admitted, refused, denied] = await answers("after", { exposeHeaders: ["X-App"] });
    expect(admitted.exposed).toEqual(expect.arrayContaining(["X-App", "RateLimit"]));
    expect(refused).toMatchObject({ origin: APP, exposed: expect.arrayContaining(["Retry-After"]) });
    expect(denied.origin).toBe(APP);
  });

  test.each([
    [{ origin: APP }, APP, { origin: APP, credentials: undefined }],
    [{ origin: APP, credentials: true }, APP, { origin: APP, credentials: "true" }],
    [{ origin: APP, credentials: true }, "https://other.example.com", { origin: undefined }],
    [{ origin: APP, exposeHeaders: ["X-App"] }, "https://other.example.com", { origin: undefined }],
  ])("the policy %j decides for %s", async (options, origin, expected) => {
    expect(await answers("before", options, origin)).toMatchObject([expected, expected, expected]);
  });
});

describe("the origin's own RateLimit fields", () => {
  async function startEcho() {
    const world = await startWorld({
      rules: [{ name: "r", algorithm: "fixed-window", limit: 100, window: "1m" }],
      handle: ({ headers }, response) => response.writeHead(200, JSON.parse(headers.want)).end(),
    });
    return async (theirs) => (await world.send("/", { headers: { want: JSON.stringify(theirs) } })).headers;
  }

  test("are left alone where they state a limit in another syntax", async () => {
    const through = await startEcho();
    for (const theirs of [
      { ratelimit: "limit=100, remaining=50, reset=5", "ratelimit-policy": "100;w=60" },
      { ratelimit: "limit=100, remaining=50, reset=5" },
      { "ratelimit-limit": "100", "ratelimit-remaining": "50", "ratelimit-policy": "100;w=60" },
      { "ratelimit-limit": "100", "ratelimit-remaining": "50" },
      { ratelimit: '"app";r=1, remaining=50' },
      { ratelimit: '"app;r=1' },
      { ratelimit: "50 a minute" },
    ]) {
      const headers = await through(theirs);
      expect(headers).toMatchObject({ ...theirs, "x-ratelimit-limit": "100" });
      expect([headers.ratelimit, headers["ratelimit-policy"]]).toEqual([
        theirs.ratelimit,
        theirs["ratelimit-policy"],
      ]);
    }
  });

  test("are extended where they are lists, and replaced where they state nothing", async () => {
    const through = await startEcho();
    for (const [value, names] of [
      ['"app";r=1;t=5', ["app", "r"]],
      ['"a, \\"b"; r=1; pk=:YQ==:,"c";r=2', ['a, "b', "c", "r"]],
      ["app;a=1;w=5", ["app", "r"]],
      ["", ["r"]],
      ['?? "', ["r"]],
    ]) {
      const headers = await through({ ratelimit: value, "ratelimit-policy": value });
      for (const field of [headers.ratelimit, headers["ratelimit-policy"]])
        expect(parseList(field).map(([name]) => String(name))).toEqual(names);
    }
  });
});
