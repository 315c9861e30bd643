import { sha1 } from "@noble/hashes/legacy.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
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
import { explain, type Failure } from "./errors.ts";
import { KEY_PREFIX, LONGEST_CALL_MS, SCRIPT } from "./lua/script.ts";

export interface UpstashOptions {
  readonly url: string;
  readonly token: string;
  /** When a call is aborted. Callers stop waiting much sooner, but a late answer shows that the database is up. */
  readonly timeoutMs?: number;
  readonly now: () => number;
}

function keysOf(operations: readonly CounterOperation[]): string[] {
  const keys = new Set<string>();
  for (const { kind, subject, items, ticket } of operations) {
    for (const { meter, block, borrowing } of items) {
      const key = KEY_PREFIX + counterKey(subject, meter);
      keys.add(key);
      if (ticket || borrowing || block !== undefined || kind === "reset" || kind === "return")
        keys.add(resetKey(key));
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
    const { results } = decodeReply(reply as string, operations);
    const answers = ({ items }: CounterOperation, index: number): boolean =>
      results[index]?.length === items.length && results[index].every(isReading);
    if (operations.every(answers)) return results as Reading[][];
  } catch {
    // Whatever was wrong with it, the cause is the same.
  }
  throw new Error("Upstash's reply was not the script's.");
}

function parseBody(body: string, status: number): { result: unknown } | Failure {
  try {
    const { result, error } = JSON.parse(body) as { result?: unknown; error?: unknown };
    if (status === 200 && error === undefined) return { result };
    return { status, text: typeof error === "string" ? error : `its reply had status ${status}.` };
  } catch {
    return { status, text: `its reply, with status ${status}, was not JSON.` };
  }
}

/** Keeps counters in Upstash Redis, with one Lua script for each batch. */
export class UpstashStore implements Store {
  readonly #url: string;
  readonly #token: string;
  readonly #timeoutMs: number;
  readonly #now: () => number;
  readonly #digest = bytesToHex(sha1(utf8ToBytes(SCRIPT)));

  constructor({ url, token, timeoutMs = LONGEST_CALL_MS, now }: UpstashOptions) {
    this.#url = url;
    this.#token = token;
    this.#timeoutMs = timeoutMs;
    this.#now = now;
  }

  async execute(_shard: string, operations: readonly CounterOperation[]): Promise<Reading[][]> {
    // The time is the Worker's: TIME would be a command more, and Upstash advises against it in scripts.
    const nowMs = this.#now();
    const windowEndsMs = metersOf(operations).map((meter) => windowEndMs(meter, nowMs));
    const args = [encodeCall(operations), `${nowMs}`, JSON.stringify(windowEndsMs)];
    return readReply(await this.#run(keysOf(operations), args), operations);
  }

  async #run(keys: string[], args: string[]): Promise<unknown> {
    // Both attempts share one deadline, because they carry the same time.
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), this.#timeoutMs);
    const send = (name: string, script: string) =>
      this.#send([name, script, keys.length, ...keys, ...args], deadline.signal);
    let reply = await send("EVALSHA", this.#digest);
    // NOSCRIPT means that nothing ran. After other failures the script may have, and would charge twice.
    if ("text" in reply && reply.text.startsWith("NOSCRIPT")) reply = await send("EVAL", SCRIPT);
    clearTimeout(timer);
    if ("text" in reply) throw explain(reply);
    return reply.result;
  }

  /** Never rejects. Upstash's own client is not used, since it hides the HTTP status that tells of throttling. */
  async #send(command: readonly unknown[], signal: AbortSignal): Promise<{ result: unknown } | Failure> {
    try {
      const response = await fetch(this.#url, {
        method: "POST",
        headers: { authorization: `Bearer ${this.#token}`, "content-type": "application/json" },
        body: JSON.stringify(command),
        signal,
      });
      return parseBody(await response.text(), response.status);
    } catch (error) {
      if (signal.aborted) return { text: `no answer came within ${this.#timeoutMs} ms.` };
      // The runtime quotes a header that it finds malformed.
      return { text: String((error as Error)?.message).replaceAll(this.#token, "…") };
    }
  }
}
