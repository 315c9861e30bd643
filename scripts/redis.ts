// A real redis-server behind Upstash's REST protocol, for the demo, the tests and the benchmark.

import { spawn } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "@redis/client";

type Command = readonly unknown[];
type Reply = { result: unknown } | { error: string };

/** The ways in which Upstash turns a command away without running it, as a status and a body. */
const REFUSALS = {
  "rate-limited": [400, { error: "ERR Your database has been temporarily rate-limited" }],
  "http-429": [429, "Too Many Requests"],
  connections: [400, { error: "ERR max concurrent connections exceeded" }],
  quota: [400, { error: "ERR max requests limit exceeded. Limit: 500000, Usage: 500000" }],
  budget: [400, { error: "ERR This database has been suspended for exceeding the defined budget limit." }],
} as const;

export type Refusal = keyof typeof REFUSALS;

export interface Throttle {
  /** Commands past this rate wait their turn, and run even if their caller has left. A script counts as one. */
  readonly commandsPerSecond: number;
  /** A command that would wait longer is refused at once. Left out, none is. */
  readonly maxWaitMs?: number;
  /** How it is refused. The default is `rate-limited`. */
  readonly refusal?: Refusal;
}

export interface LocalRedis {
  readonly url: string;
  readonly token: string;
  /** Talks to Redis directly. */
  send(command: readonly string[]): Promise<unknown>;
  /** Sees each REST request first. Returning true means that it has dealt with the request. */
  intercept?: (response: ServerResponse, run: () => Promise<Reply | Reply[]>) => Promise<boolean>;
  /** May be set or removed at any time. */
  throttle?: Throttle;
  /** While this is set, every command is refused in this way. */
  refusal?: Refusal;
  stop(): Promise<void>;
}

/** Stock Redis rejects this Upstash flag, so the bridge takes it off. */
const KEY_LOCKING = /^#!lua flags=allow-key-locking\n/;

/** What the flag means on Upstash: a script may touch only the keys that it declared. */
const DECLARED_KEYS_ONLY = `local declared = {} for _, key in ipairs(KEYS) do declared[key] = true end
local real = redis local redis = setmetatable({ call = function(name, ...)
  local keys = name == "MGET" and { ... } or { (...) }
  for _, key in ipairs(keys) do assert(declared[key], "undeclared key") end
  return real.call(name, ...) end }, { __index = real }) `.replaceAll("\n", " ");

/** Upstash's Lua has a small stack, so these fail far sooner than stock Redis's would. */
const SMALL_STACK = `local function bounded(list, first, last)
  assert((last or #list) - (first or 1) < 300, "registry overflow") return first or 1, last or #list end
local real_unpack, real_table = unpack, table
local function unpack(list, first, last) return real_unpack(list, bounded(list, first, last)) end
local table = setmetatable({ concat = function(list, separator, first, last)
  return real_table.concat(list, separator or "", bounded(list, first, last)) end }, { __index = real_table }) `.replaceAll(
  "\n",
  " ",
);

const sha1 = (text: string): string => createHash("sha1").update(text).digest("hex");

function inBase64(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inBase64);
  return typeof value === "string" && value !== "OK" ? Buffer.from(value).toString("base64") : value;
}

async function startServer(): Promise<Pick<LocalRedis, "send" | "stop">> {
  const folder = mkdtempSync(join(tmpdir(), "edgelimit-"));
  const path = join(folder, "redis.sock");
  const server = spawn("redis-server", ["--port", "0", "--unixsocket", path, "--save", ""], {
    stdio: "ignore",
  });
  const cleanUp = (): void => {
    process.off("exit", cleanUp);
    server.kill();
    rmSync(folder, { recursive: true, force: true });
  };
  process.once("exit", cleanUp);
  await once(server, "spawn");
  const client = createClient({
    RESP: 2,
    socket: { path, tls: false, reconnectStrategy: (attempts, cause) => (attempts < 250 ? 20 : cause) },
    commandOptions: { timeout: undefined },
  });
  // Connecting fails until the server listens, and `connect` rejects if it never does.
  await client.on("error", () => {}).connect();
  return {
    send: (command) => client.sendCommand([...command]),
    async stop() {
      client.destroy();
      cleanUp();
    },
  };
}

/**
 * `enforceKeyLocking` holds scripts to their declared keys and to a small stack. It slows each a little, so
 * the benchmark leaves it off.
 */
export async function startRedis({ enforceKeyLocking = true } = {}): Promise<LocalRedis> {
  const redis = await startServer();
  const digests = new Map<string, string>();

  function forStockRedis(script: string): string {
    const guards = enforceKeyLocking ? DECLARED_KEYS_ONLY + SMALL_STACK : "";
    const runnable = script.replace(KEY_LOCKING, `#!lua\n${guards}`);
    digests.set(sha1(script), sha1(runnable));
    return runnable;
  }

  async function runCommand(command: Command, base64: boolean): Promise<Reply> {
    const [name = "", ...args] = command.map(String);
    if (/^eval(_ro)?$/i.test(name)) args[0] = forStockRedis(args[0] ?? "");
    if (/^evalsha(_ro)?$/i.test(name)) args[0] = digests.get(args[0] ?? "") ?? args[0] ?? "";
    try {
      const result = await redis.send([name, ...args]);
      return { result: base64 ? inBase64(result) : result };
    } catch (error) {
      return { error: (error as Error).message };
    }
  }

  let nextTurnAtMs = 0;

  /** Resolves when the commands may run, or with the reason why they may not. */
  async function awaitTurn(commands: number): Promise<Refusal | undefined> {
    if (local.refusal || !local.throttle) return local.refusal;
    const {
      commandsPerSecond,
      maxWaitMs = Number.POSITIVE_INFINITY,
      refusal = "rate-limited",
    } = local.throttle;
    const nowMs = performance.now();
    const waitMs = Math.max(0, nextTurnAtMs - nowMs);
    if (waitMs > maxWaitMs) return refusal;
    nextTurnAtMs = nowMs + waitMs + (commands * 1000) / commandsPerSecond;
    if (waitMs > 0) await sleep(waitMs, undefined, { ref: false });
    return undefined;
  }

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const answer = (status: number, body: unknown): void => {
      response.statusCode = status;
      if (typeof body === "string") response.end(body);
      else response.setHeader("content-type", "application/json").end(JSON.stringify(body));
    };
    if (request.headers.authorization !== `Bearer ${local.token}`)
      return answer(401, { error: "Unauthorized" });
    const body = await json(request).catch(() => undefined);
    if (!Array.isArray(body)) return answer(400, { error: "ERR failed to parse command" });
    const base64 = request.headers["upstash-encoding"] === "base64";
    const run = (): Promise<Reply | Reply[]> =>
      request.url === "/pipeline"
        ? Promise.all(body.map((command) => runCommand(command, base64)))
        : runCommand(body, base64);
    if (await local.intercept?.(response, run)) return;
    const refusal = await awaitTurn(request.url === "/pipeline" ? body.length : 1);
    if (refusal) return answer(REFUSALS[refusal][0], REFUSALS[refusal][1]);
    const reply = await run();
    answer("error" in reply ? 400 : 200, reply);
  }

  const bridge = createServer({ keepAliveTimeout: 120_000 }, serve).listen(0, "127.0.0.1");
  await once(bridge, "listening");
  const local: LocalRedis = {
    url: `http://127.0.0.1:${(bridge.address() as AddressInfo).port}`,
    token: randomUUID(),
    send: redis.send,
    async stop() {
      bridge.close().closeAllConnections();
      await redis.stop();
    },
  };
  return local;
}
