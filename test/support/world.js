import { once } from "node:events";
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { bundle, startWorkerd } from "../../scripts/workerd.ts";
import { atSecond } from "./time.js";

const code = await bundle("test/support/worker.js");

/** A real HTTP server that keeps a list of what reached it. */
export async function startOrigin(handle = (_request, response) => response.end("origin")) {
  const received = [];
  const server = createServer((incoming, response) => {
    received.push({ method: incoming.method, url: incoming.url, headers: incoming.headers });
    handle(incoming, response);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { server, received, url: `http://127.0.0.1:${server.address().port}` };
}

/** Unlike `fetch`, this sends the path exactly as it is written, and decodes nothing. */
export function open(url, path = "/", { ip = "192.0.2.1", headers, ...options } = {}) {
  const address = ip ? { "cf-connecting-ip": ip } : {};
  return request(url, { path, agent: false, headers: { ...address, ...headers }, ...options });
}

export async function send(url, path, { body, ...options } = {}) {
  const [response] = await once(open(url, path, options).end(body), "response");
  const bytes = await buffer(response);
  return { status: response.statusCode, headers: response.headers, bytes, text: bytes.toString() };
}

/**
 * Gateway isolates in one workerd, in front of an origin. They share the Durable Objects of the first.
 * The clock stands still at second 0 until a test moves it.
 */
export async function startWorld({
  rules,
  settings,
  isolates = 1,
  vars,
  props,
  handle,
  extra = [],
  ...rest
} = {}) {
  const origin = await startOrigin(handle);
  const names = Array.from({ length: isolates }, (_, index) => `gateway-${index}`);
  const logs = [];
  const miniflare = await startWorkerd({
    resourcePersistencePath: rest.persist,
    handleStructuredLogs: ({ message }) => logs.push(message),
    workers: names
      .map((name, index) => ({
        name,
        ...(rest.code?.(index) || code),
        stripCfConnectingIp: false,
        // A slow test machine must not look like a failing store.
        bindings: {
          ORIGIN_URL: origin.url,
          ...(rules && { RULES: JSON.stringify({ rules, storeTimeout: "20s", ...settings }) }),
          ...(typeof vars === "function" ? vars(index) : vars),
        },
        durableObjects: {
          COUNTERS: { className: "CounterShard", scriptName: names[0], useSQLite: true },
          CONTROL: { className: "ControlPlane", scriptName: names[0], useSQLite: true },
        },
        serviceBindings: {
          LIMITER: { name, entrypoint: "RateLimiter" },
          WITH_PROPS: { name, entrypoint: "RateLimiter", props },
          ...Object.fromEntries(
            Object.entries(rest.bindings ?? {}).map(([binding, props]) => [
              binding,
              { name, entrypoint: "RateLimiter", props },
            ]),
          ),
          ...rest.services,
        },
        unsafeDirectSockets: [{ host: "127.0.0.1" }, { host: "127.0.0.1", entrypoint: "Control" }],
      }))
      .concat(extra),
  });
  let stopping;
  const stop = () => (stopping ??= miniflare.dispose());
  onTestFinished(stop);
  const urls = await Promise.all(names.map((name) => miniflare.unsafeGetDirectURL(name)));
  const controls = await Promise.all(names.map((name) => miniflare.unsafeGetDirectURL(name, "Control")));

  async function controlIsolate(index, ...command) {
    const { text } = await send(controls[index], "/", { method: "POST", body: JSON.stringify(command) });
    const { result, error } = JSON.parse(text);
    if (error) throw new Error(error);
    return result;
  }

  const world = {
    origin,
    logs,
    urls,
    miniflare,
    stop,
    controlIsolate,
    control: (...command) => controlIsolate(0, ...command),
    call: (method, ...args) => controlIsolate(0, "call", "LIMITER", method, ...args),
    at: (seconds) =>
      Promise.all(names.map((_, index) => controlIsolate(index, "setClock", atSecond(seconds)))),
    runClock: () => Promise.all(names.map((_, index) => controlIsolate(index, "runClock"))),
    send: (path, options) => send(urls[(options?.isolate ?? 0) % isolates], path, options),
    status: async (path, options) => (await world.send(path, options)).status,
    events: () => logs.filter((line) => line.includes('"edgelimit"')).map((line) => JSON.parse(line)),
  };
  await world.at(0);
  return world;
}
