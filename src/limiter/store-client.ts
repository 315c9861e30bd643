import { banLog } from "../stores/ban.ts";
import type { Clock } from "../stores/clock.ts";
import { MemoryStore } from "../stores/memory.ts";
import {
  type CounterOperation,
  type Operation,
  type Reading,
  readingOf,
  type Store,
  type StoreName,
  type Ticket,
} from "../stores/store.ts";
import type { Context } from "./background.ts";
import { StoreFailure } from "./breaker.ts";
import type { Check, Group, Location, Verdict } from "./check.ts";
import type { EventLog } from "./event-log.ts";
import { shardFor } from "./groups.ts";
import { andThen, type MaybePromise } from "./maybe-promise.ts";
import { type Answer, Transport } from "./transport.ts";

export interface StoreOptions {
  /** Opens a store by name, and throws if it is not set up. A memory store takes the place of them all. */
  readonly stores: ((name: StoreName) => Store) | MemoryStore;
  readonly storeTimeoutMs: number;
  readonly clock: Clock;
  readonly log: EventLog;
  readonly onCall?: (store: StoreName, elapsedMs: number, failed: boolean) => void;
}

/** These ask whether a key may pass, so they read its ban too. */
const READS_BANS: readonly Operation["kind"][] = ["charge", "peek", "report"];

export interface SendOptions {
  readonly ticket?: Ticket;
  /** No request waits for it, so it can wait for a batch. */
  readonly inBackground?: boolean;
}

/** Puts operations to their stores. A failure is an answer like any other. */
export class StoreClient {
  readonly timeoutMs: number;
  readonly now: () => number;
  readonly #options: StoreOptions;
  readonly #transports = new Map<StoreName, Transport>();

  constructor(options: StoreOptions) {
    this.timeoutMs = options.storeTimeoutMs;
    this.now = () => options.clock.now();
    this.#options = options;
  }

  execute(
    location: Location,
    operation: Operation,
    context: Context,
    inBackground = false,
  ): MaybePromise<Answer> {
    const { stores, onCall } = this.#options;
    if (stores instanceof MemoryStore) return stores.apply(operation);
    const { store } = location;
    let transport = this.#transports.get(store);
    if (!transport) {
      transport = new Transport(stores(store), this.timeoutMs, this.now, (...call) =>
        onCall?.(store, ...call),
      );
      this.#transports.set(store, transport);
    }
    return transport.send(shardFor(location, operation.subject), operation, context, !inBackground);
  }

  /** Sends one operation on a group's counters, and answers with a verdict for each check. */
  send(
    kind: CounterOperation["kind"],
    group: Group,
    context: Context,
    { ticket, inBackground }: SendOptions = {},
  ): MaybePromise<Verdict[] | StoreFailure> {
    const { rule, subject } = group[0] as Check;
    const readsBans = group.some(hasBan) && READS_BANS.includes(kind);
    const items = readsBans
      ? [...group, ...group.flatMap(({ rule: { ban } }) => (ban ? { meter: banLog(ban, 0), cost: 0 } : []))]
      : group;
    return andThen(this.execute(rule, { kind, subject, items, ticket }, context, inBackground), (answer) => {
      if (answer instanceof StoreFailure) return answer;
      let nextBan = group.length;
      return group.map((check, index) => {
        const verdict: Verdict = { check, reading: answer[index] as Reading, source: "store" };
        const bannedForMs = readsBans && hasBan(check) ? (answer[nextBan++] as Reading).resetMs : 0;
        return bannedForMs > 0 ? banned(verdict, bannedForMs) : verdict;
      });
    });
  }

  logFailure({ message }: StoreFailure, rule: string, context: Context): void {
    this.#options.log.record({ event: "degraded", rule, detail: message }, context);
  }
}

const hasBan = ({ rule }: Check): boolean => rule.ban !== undefined;

/** The verdict of a key that is banned. Its wait also covers a limit that stays spent for longer than the ban. */
export function banned({ check, reading, source }: Verdict, forMs: number): Verdict {
  const waitMs = Math.max(forMs, reading.outcome === "wait" ? reading.waitMs : 0);
  return { check, reading: readingOf(waitMs, { state: reading.state }), source, reason: "banned" };
}
