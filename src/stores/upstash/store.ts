import { sha1 } from "@noble/hashes/legacy.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { Redis } from "@upstash/redis/cloudflare";
import { windowEndMs } from "../../algorithms/fixed-window.ts";
import { decodeReply, encodeCall, metersOf } from "../protocol.ts";
import {
  type CounterOperation,
  counterKey,
  NEVER_MS,
  type Reading,
  resetKey,
  type Store,
  ticketKey,
} from "../store.ts";
import { explain } from "./errors.ts";
import { KEY_PREFIX, SCRIPT } from "./lua/script.ts";

export interface UpstashOptions {
  readonly url: string;
  readonly token: string;
  readonly timeoutMs: number;
  readonly now: () => number;
}

function keysOf(operations: readonly CounterOperation[]): string[] {
  const keys = new Set<string>();
  for (const { kind, subject, items, ticket } of operations) {
    for (const { meter, block } of items) {
      const key = KEY_PREFIX + counterKey(subject, meter);
      keys.add(key);
      if (ticket || block !== undefined || kind === "reset" || kind === "return") keys.add(resetKey(key));
    }
    if (ticket) keys.add(KEY_PREFIX + ticketKey(subject, ticket));
  }
  return [...keys];
}

const isReading = ({ remaining, resetMs, waitMs, stamp, delayMs }: Reading): boolean =>
  [remaining, resetMs, waitMs === NEVER_MS ? 0 : waitMs, stamp, delayMs].every(
    (n) => Number.isFinite(n) && n >= 0,
  );

function readReply(reply: unknown, operations: readonly CounterOperation[]): Reading[][] {
  try {
    const results = decodeReply(reply as string, operations);
    const answers = ({ items }: CounterOperation, index: number): boolean =>
      results[index]?.length === items.length && results[index].every(isReading);
    if (operations.every(answers)) return results;
  } catch {
    // Whatever was wrong with it, the cause is the same.
  }
  throw new Error("Upstash's reply was not the script's.");
}

/** Keeps counters in Upstash Redis, with one Lua script for each batch. */
export class UpstashStore implements Store {
  readonly #redis: Redis;
  readonly #now: () => number;
  readonly #digest = bytesToHex(sha1(utf8ToBytes(SCRIPT)));

  constructor({ url, token, timeoutMs, now }: UpstashOptions) {
    this.#now = now;
    this.#redis = new Redis({
      url,
      token,
      // A script that failed may have run, so sending it again could charge twice.
      retry: false,
      // As a function. Given a plain signal, the client turns an abort into a null result.
      signal: () => AbortSignal.timeout(timeoutMs),
      enableAutoPipelining: false,
      automaticDeserialization: false,
      enableTelemetry: false,
      readYourWrites: false,
    });
  }

  async execute(_shard: string, operations: readonly CounterOperation[]): Promise<Reading[][]> {
    // The time is the Worker's: TIME would be a command more, and Upstash advises against it in scripts.
    const nowMs = this.#now();
    const windowEndsMs = metersOf(operations).map((meter) => windowEndMs(meter, nowMs));
    const args = [encodeCall(operations), `${nowMs}`, JSON.stringify(windowEndsMs)];
    const reply = await this.#run(keysOf(operations), args).catch((error) => Promise.reject(explain(error)));
    return readReply(reply, operations);
  }

  async #run(keys: string[], args: string[]): Promise<unknown> {
    try {
      return await this.#redis.evalsha(this.#digest, keys, args);
    } catch (error) {
      // NOSCRIPT means that nothing ran. The client's own helper looks for the word in the keys too.
      if (!(error as Error).message.startsWith("NOSCRIPT")) throw error;
      return this.#redis.eval(SCRIPT, keys, args);
    }
  }
}
