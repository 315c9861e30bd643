import { once } from "node:events";
import { describe, expect, test, vi } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { bundleText } from "../../scripts/workerd.ts";
import { inTurn } from "../support/time.js";
import { open, send, startOrigin, startWorld } from "../support/world.js";

const slots = { name: "slots", algorithm: "concurrency", limit: 2 };
const bytes = { name: "bytes", limit: 1_000_000, window: "1m", cost: "response-bytes" };
const ROUNDS = 5;

const forwarder = await bundleText(`
  export default { fetch: (request, env) => fetch(env.UPSTREAM + new URL(request.url).pathname, request) };
`);

/** Its streams are made in JavaScript, and it counts those that have not been cancelled. */
const streamingApp = (rules) =>
  bundleText(`
    import { Hono } from "hono";
    import { rateLimit } from "./src/index.ts";
    export { CounterShard } from "./src/index.ts";
    let streams = 0;
    export default new Hono()
      .get("/streams", (c) => c.json(streams))
      .use(rateLimit({ rules: { rules: ${JSON.stringify(rules)}, storeTimeout: "20s" } }))
      .get("/made", () => new Response(new ReadableStream({
        start(controller) {
          streams++;
          controller.enqueue(new TextEncoder().encode("first"));
          setTimeout(() => {}, 50_000);
        },
        cancel: () => void streams--,
      })))
      .get("/native", () => {
        const { readable, writable } = new IdentityTransformStream();
        new Response("whole").body.pipeTo(writable);
        return new Response(readable);
      })
      .get("/nested", rateLimit({ name: "inner", algorithm: "concurrency", limit: 1 }), (c) => c.text("whole"))
      .get("*", (c) => fetch(c.env.UPSTREAM + c.req.path, c.req.raw));
  `);

/** An origin that goes quiet, before its headers or after its first chunk, and counts its open requests. */
async function startQuietOrigin() {
  const pending = new Set();
  const track = (connection) => {
    pending.add(connection);
    connection.on("close", () => pending.delete(connection));
  };
  const origin = await startOrigin(({ url }, response) => {
    track(response);
    if (url === "/sized") response.setHeader("content-length", 100);
    if (url !== "/silent") response.write("first");
  });
  new WebSocketServer({ server: origin.server }).on("connection", track);
  return { ...origin, pending };
}

async function startApp(rules, upstream) {
  const app = {
    name: "app",
    ...(await streamingApp(rules)),
    bindings: { UPSTREAM: upstream },
    durableObjects: { COUNTERS: { className: "CounterShard", useSQLite: true } },
    unsafeDirectSockets: [{ host: "127.0.0.1" }],
  };
  const world = await startWorld({ extra: [app] });
  return { ...world, urls: [await world.miniflare.unsafeGetDirectURL("app")] };
}

const FRONTS = {
  "a gateway": (rules, upstream) => startWorld({ rules, vars: { ORIGIN_URL: upstream } }),
  "a gateway with an ORIGIN binding": (rules, upstream) =>
    startWorld({
      rules,
      services: { ORIGIN: "forwarder" },
      extra: [{ name: "forwarder", ...forwarder, bindings: { UPSTREAM: upstream } }],
    }),
  "the middleware": startApp,
};

/** Resolves to the client's socket, once the request has gone as far as it will. */
async function connect(url, path, origin) {
  if (path === "/socket") {
    const client = new WebSocket(`ws://${url.host}${path}`).on("error", () => {});
    const [[{ socket }]] = await Promise.all([once(client, "upgrade"), once(client, "open")]);
    return socket;
  }
  const request = open(url, path).on("error", () => {});
  request.end();
  if (path === "/silent") await vi.waitUntil(() => origin.pending.size > 0, 5_000);
  else {
    const [response] = await once(request, "response");
    expect(response.on("error", () => {}).statusCode).toBe(200);
    await once(response, "data");
  }
  return request.socket;
}

test("a gateway closes the origin's side at once, though a log line is still waiting to be written", async () => {
  const origin = await startQuietOrigin();
  const shadow = { name: "shadow", limit: 1, window: "1m", shadow: true };
  const world = await FRONTS["a gateway"]([slots, shadow], origin.url);
  await inTurn(ROUNDS, async () => {
    (await connect(world.urls[0], "/silent", origin)).resetAndDestroy();
    await vi.waitFor(() => expect(origin.pending.size).toBe(0), 2_000);
  });
  expect(world.events().map(({ event }) => event)).toContain("shadow-refused");
});

describe.each([
  ["slots", [slots]],
  ["slots and counted bytes", [slots, bytes]],
])("under %s", (_name, rules) => {
  describe.each(Object.keys(FRONTS))("%s", (front) => {
    test.each(["/silent", "/chunked", "/sized", "/socket"])(
      "closes the origin's side of %s when the client resets",
      async (path) => {
        const origin = await startQuietOrigin();
        const world = await FRONTS[front](rules, origin.url);
        await inTurn(ROUNDS, async () => {
          const socket = await connect(world.urls[0], path, origin);
          expect(origin.pending.size).toBe(1);
          socket.resetAndDestroy();
          await vi.waitFor(() => expect(origin.pending.size).toBe(0), 2_000);
        });
        expect(world.events().filter(({ event }) => event !== "no-client-address")).toEqual([]);
      },
    );
  });

  test("the middleware cancels a handler's own stream when the client resets", async () => {
    const [url] = (await startApp(rules, "")).urls;
    const streams = async () => (await fetch(new URL("/streams", url))).json();
    await inTurn(ROUNDS, async () => {
      const socket = await connect(url, "/made");
      expect(await streams()).toBe(1);
      socket.resetAndDestroy();
      await vi.waitFor(async () => expect(await streams()).toBe(0), 2_000);
    });
  });
});

test.each(["/native", "/nested"])(
  "the middleware passes on the runtime's own stream from %s",
  async (path) => {
    const [url] = (await startApp([slots], "")).urls;
    expect((await send(url, path)).text).toBe("whole");
  },
);
