import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { Hono } from "hono";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { bundleText } from "../../scripts/workerd.ts";
import { MemoryStore, rateLimit } from "../../src/index.ts";
import { inTurn } from "../support/time.js";
import { open, send, startWorld } from "../support/world.js";

const rule = { name: "r", limit: 10_000, window: "1m" };
const eventsOf = (world) => world.events().map(({ event }) => event);

/** The log is in order, so once a later event shows in it, any earlier event would have too. */
async function expectNothingLogged(world) {
  await world.status("/", { ip: null, method: "POST", body: "b=1" });
  await vi.waitFor(() => expect(eventsOf(world)).toEqual(["no-client-address"]));
}

describe.each([
  ["while it is proxied", {}],
  ["while its bytes are counted", { cost: "request-bytes" }],
  ["while it is read for a key", { key: "body:email" }],
])("an upload that breaks off %s", (_name, extra) => {
  const CHUNKED = "transfer-encoding: chunked\r\n\r\n3\r\nabc\r\n";
  const SIZED = "content-length: 100\r\n\r\nabc";

  test("is the client's fault, and never looks complete to the origin", async () => {
    const completed = [];
    const world = await startWorld({
      rules: [{ ...rule, ...extra }],
      handle: (request, response) =>
        request.resume().on("end", () => response.end(`${completed.push(request.url)}`)),
    });
    async function begin(rest) {
      const socket = connect({ host: "127.0.0.1", port: world.urls[0].port, allowHalfOpen: true });
      socket.write(`POST /cut HTTP/1.1\r\nhost: a.test\r\ncf-connecting-ip: 192.0.2.1\r\n${rest}`);
      await once(socket, "connect");
      // A whole request after it gives the gateway time to start on this one.
      await world.send();
      return socket;
    }
    for (const rest of [SIZED, CHUNKED, `${CHUNKED}not a size\r\n`]) {
      expect(await text((await begin(rest)).end())).toMatch(/^HTTP\/1.1 400 .*cut short/s);
    }
    for (const rest of [SIZED, CHUNKED]) (await begin(rest)).resetAndDestroy();
    await expectNothingLogged(world);
    expect(completed).not.toContain("/cut");
  });
});

test("an origin that breaks off during an upload is still reported", async () => {
  const world = await startWorld({ rules: [rule], handle: (request) => request.socket.destroy() });
  const upload = open(world.urls[0], "/", { method: "POST" }).on("error", () => {});
  upload.write(Buffer.alloc(1_000_000));
  expect((await once(upload, "response"))[0].statusCode).toBe(502);
  upload.destroy();
  await vi.waitFor(() => expect(eventsOf(world)).toEqual(["origin-unreachable"]));
});

test("an ORIGIN Worker may drop an upload and still answer", async () => {
  const code = await bundleText(`export default { async fetch(request) {
    await request.body.cancel();
    await scheduler.wait(50);
    return new Response("dropped");
  } };`);
  const world = await startWorld({
    rules: [rule],
    extra: [{ name: "o", ...code }],
    services: { ORIGIN: "o" },
  });
  expect((await world.send("/", { method: "POST", body: "a".repeat(20_000) })).text).toBe("dropped");
});

test("an upload goes on after the origin has begun to answer", async () => {
  const world = await startWorld({ rules: [rule], handle: (request, response) => request.pipe(response) });
  const upload = open(world.urls[0], "/", { method: "POST" });
  upload.write("abc");
  const [response] = await once(upload, "response");
  upload.end("def");
  expect(await text(response)).toBe("abcdef");
});

test("a host that is not valid gives 400", async () => {
  const world = await startWorld({ rules: [rule] });
  for (const host of ["a b", "a:99999", "["])
    expect(await world.status("/", { headers: { host } })).toBe(400);
  await expectNothingLogged(world);
});

describe("X-Edgelimit-Hops", () => {
  const withHops = (marks) => ({ headers: { "x-edgelimit-hops": marks } });

  test("from a client is refused or harmless, and is not logged", async () => {
    const world = await startWorld({ rules: [rule] });
    await world.send();
    const guessed = world.origin.received[0].headers["x-edgelimit-hops"];
    const marks = [guessed, Array(50).fill("a").join(", "), "a"];
    expect(await inTurn(3, (index) => world.status("/", withHops(marks[index])))).toEqual([463, 463, 200]);
    await expectNothingLogged(world);
  });

  test("cannot make an origin that calls back in look like a loop", async () => {
    const world = await startWorld({
      rules: [rule],
      async handle({ url, headers }, response) {
        response.writeHead(url === "/page" ? await world.status("/data", { headers }) : 200).end();
      },
    });
    expect(await world.status("/page", withHops("a, b, c, d, e, f, g"))).toBe(463);
    await expectNothingLogged(world);
  });

  test.each([
    ["the same URL", "", 1],
    ["a longer URL each time", "/base", 8],
  ])("stops and reports a real loop across isolates to %s", async (_name, prefix, fetches) => {
    const world = await startWorld({
      rules: [rule],
      isolates: 2,
      async handle({ url, headers }, response) {
        response.writeHead((await send(world.urls[1], prefix + url, { headers })).status).end();
      },
    });
    expect([await world.status(), world.origin.received.length]).toEqual([508, fetches]);
    await vi.waitFor(() => expect(eventsOf(world)).toEqual(["misconfigured"]));
  });
});

describe("a body that is read for a key", () => {
  function startUpload(extra) {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => vi.useRealTimers());
    const { readable, writable } = new TransformStream();
    const writer = writable.getWriter();
    const response = new Hono()
      .use(rateLimit({ rules: [{ ...rule, key: "body:email", ...extra }] }))
      .post("/", async (c) => c.text(await c.req.text()))
      .request(
        "/",
        { method: "POST", body: readable, duplex: "half", headers: { "cf-connecting-ip": "192.0.2.1" } },
        { COUNTERS: new MemoryStore() },
      );
    async function trickle(seconds) {
      await inTurn(seconds, async () => {
        writer.write(new TextEncoder().encode("a"));
        await vi.advanceTimersByTimeAsync(1_000);
      });
    }
    return { response, trickle, end: () => writer.close() };
  }

  test("gets 408 after 10 s, however steadily it trickles", async () => {
    const { response, trickle } = startUpload();
    await trickle(10);
    expect(await (await response).json()).toMatchObject({ status: 408, reason: "unreadable-key" });
  });

  test("may take 9 s, and leaves no timer behind", async () => {
    const { response, trickle, end } = startUpload();
    await trickle(9);
    await end();
    expect([await (await response).text(), vi.getTimerCount()]).toEqual(["a".repeat(9), 0]);
  });

  test("reaches the handler whole, however late, under a shadow rule", async () => {
    const { response, trickle, end } = startUpload({ shadow: true });
    await trickle(12);
    await end();
    expect(await (await response).text()).toBe("a".repeat(12));
  });
});
