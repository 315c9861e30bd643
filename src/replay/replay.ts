import { setImmediate } from "node:timers/promises";
import { type Check, DETACHED } from "../limiter/check.ts";
import { EventLog } from "../limiter/event-log.ts";
import { andThen, type Soon } from "../limiter/maybe-promise.ts";
import type { Outcome } from "../limiter/outcome.ts";
import { Rejection } from "../rules/request/rejection.ts";
import type { Config } from "../rules/schema/config.ts";
import { trueCost } from "../rules/true-cost.ts";
import { Engine, inMemory } from "../runtime/runtime.ts";
import { type Clock, Sleepers } from "../stores/clock.ts";
import { MemoryStore } from "../stores/memory.ts";
import { Findings, type Summary } from "./findings.ts";
import type { LogEntry } from "./formats/format.ts";
import type { LogReader, Skipped } from "./log-reader.ts";
import { LoggedVisit } from "./logged-visit.ts";
import { warningsOn, whyLeftOut } from "./needs.ts";

export interface Report extends Summary {
  readonly skippedLines: number;
  readonly skipped: readonly Skipped[];
  readonly format: string | null;
  readonly warnings: readonly string[];
}

interface Arrival {
  readonly entry: LogEntry;
  readonly visit: LoggedVisit;
  readonly checks: Check[] | Rejection;
}

const STRIDE = 512;

/** Puts logged requests, one after another, to the engine that the gateway runs, on the log's own time. */
class Replayer implements Clock {
  readonly findings: Findings;
  readonly #engine: Engine;
  readonly #sleepers = new Sleepers();
  readonly #canWait: boolean;
  #nowMs = 0;

  constructor(config: Config) {
    // With these two gone, nothing is looked up and no secret is asked for.
    const offline = {
      ...config,
      identify: undefined,
      jwt: undefined,
      rules: config.rules.filter((rule) => !whyLeftOut(rule)),
    };
    this.#engine = new Engine({ ...inMemory(offline, new MemoryStore(this)), log: new EventLog(() => {}) });
    this.#canWait = config.rules.some(({ wait }) => wait);
    this.findings = new Findings(this.#engine.rules);
  }

  now(): number {
    return this.#nowMs;
  }

  sleep(durationMs: number): Promise<void> {
    return this.#sleepers.until(this.#nowMs + durationMs);
  }

  /** Each step is taken for many requests in a row, which keeps its code and tables in the processor's cache. */
  async play(entries: readonly LogEntry[]): Promise<void> {
    for (let first = 0; first < entries.length; first += STRIDE) {
      const matched = entries.slice(first, first + STRIDE).map((entry) => this.#match(entry));
      const arrivals = matched.some((each) => each instanceof Promise)
        ? await Promise.all(matched)
        : (matched as Arrival[]);
      for (const arrival of arrivals) this.#count(arrival);
      for (const arrival of arrivals) {
        const { atMs } = arrival.entry;
        if (this.#sleepers.nextAtMs <= atMs) await this.wakeUpTo(atMs);
        this.#nowMs = atMs;
        const deciding = this.#decide(arrival);
        // One that waits for room is decided later, so it is run only until it sleeps.
        if (deciding) await (this.#canWait ? setImmediate() : deciding);
      }
    }
  }

  async wakeUpTo(atMs: number): Promise<void> {
    while (this.#sleepers.nextAtMs <= atMs) {
      this.#nowMs = this.#sleepers.nextAtMs;
      this.#sleepers.wakeNext();
      await setImmediate();
    }
  }

  #match(entry: LogEntry): Soon<Arrival> {
    const visit = new LoggedVisit(entry, this.#engine.rules.addressSettings);
    // With no look-up there is no refusal of one.
    return andThen(
      this.#engine.checksFor(visit, DETACHED),
      (checks) => ({ entry, visit, checks }) as Arrival,
    );
  }

  #count({ entry, checks }: Arrival): void {
    if (checks instanceof Rejection) return;
    for (const check of checks) this.findings.met(check, this.#trueCost(check, entry), entry);
  }

  #decide({ entry, visit, checks }: Arrival): Soon<void> {
    if (checks instanceof Rejection) return this.findings.rejected(checks, visit, entry);
    return andThen(this.#engine.limiter.charge(checks, DETACHED), (outcome) =>
      this.#record(outcome, visit, entry),
    );
  }

  #record(outcome: Outcome, visit: LoggedVisit, entry: LogEntry): void {
    this.findings.decided(outcome, visit, entry);
    const { hold } = outcome;
    if (!hold) return;
    const settled = hold.checks.map((check) => ({ ...check, cost: this.#trueCost(check, entry) }));
    this.#engine.limiter.release({ ...hold, checks: settled }, DETACHED);
  }

  #trueCost(check: Check, entry: LogEntry): number {
    const spec = check.limit.settlesLater && this.#engine.rules.named(check.limit.name)?.spec;
    if (!spec) return check.cost;
    const { status, responseHeaders, requestBytes, responseBytes } = entry;
    const get = (name: string): string | null => responseHeaders?.[name.toLowerCase()] ?? null;
    const isKnown =
      (status !== undefined || !spec.count?.status) &&
      (responseHeaders !== undefined || !spec.count?.header || !!spec.count.status);
    const response = isKnown
      ? { status: status ?? 0, headers: { get, has: (name: string) => get(name) !== null } }
      : undefined;
    return trueCost(spec, check, { response, requestBytes, responseBytes });
  }
}

export async function replay(
  config: Config,
  reader: LogReader,
  bytes: AsyncIterable<Uint8Array>,
  topKeys: number,
): Promise<Report> {
  const replayer = new Replayer(config);
  let warnings: string[] | undefined;
  for await (const entries of reader.read(bytes)) {
    if (entries.length > 0) warnings ??= [...warningsOn(config, entries)];
    await replayer.play(entries);
  }
  await replayer.wakeUpTo(Number.MAX_SAFE_INTEGER);
  const { skipped, format } = reader;
  const { requests, admitted, refused, ...details } = replayer.findings.summary(topKeys);
  const skippedLines = skipped.reduce((sum, { lines }) => sum + lines, 0);
  return {
    requests,
    admitted,
    refused,
    skippedLines,
    skipped,
    format: format?.name ?? null,
    warnings: warnings ?? [],
    ...details,
  };
}
