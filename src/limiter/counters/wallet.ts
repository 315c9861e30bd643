import { LEASE_HORIZON_MS } from "../../algorithms/algorithm.ts";
import { type Lease, type Meter, type Reading, readingOf } from "../../stores/store.ts";
import { SharedJob } from "../background.ts";
import { Timetable } from "./timetable.ts";

/** A key that has been asked for less often than this lately is cold, and takes no block. */
const MIN_REQUESTS = 2.5;

/** A rate is never judged from less than this, or one burst would look like a very high rate. */
const SHORTEST_SAMPLE_MS = 100;

/** Quota that the store has charged and this isolate may spend. */
export interface Block {
  readonly lease: Lease;
  readonly expiresAtMs: number;
  left: number;
}

/** One counter's blocks in one isolate, and the demand that sizes the next. It does no I/O. */
export class Wallet {
  /** Oldest first. A spent block stays until it is handed back. */
  blocks: Block[] = [];
  /** What a crowded counter lends in place of plain blocks. */
  timetable = new Timetable();
  readonly meter: Meter;
  /** Runs while a block is on its way. */
  readonly fetching: SharedJob;
  #answer: Reading | undefined;
  #answeredCost = 0;
  #answeredAtMs = 0;
  #demandAtMs = 0;
  #requests = 0;
  #units = 0;
  #sampledMs = 0;

  constructor(meter: Meter, now: () => number) {
    this.meter = meter;
    this.fetching = new SharedJob(now);
  }

  /** Requests, units and the time over which they came are sums that fade, by the same factor. */
  noteDemand(cost: number, nowMs: number): void {
    const kept = Math.exp(Math.min(0, this.#demandAtMs - nowMs) / LEASE_HORIZON_MS);
    this.#requests = this.#requests * kept + 1;
    this.#units = this.#units * kept + cost;
    this.#sampledMs =
      this.#requests > 1.1 ? LEASE_HORIZON_MS - (LEASE_HORIZON_MS - this.#sampledMs) * kept : 0;
    this.#demandAtMs = nowMs;
  }

  /** What one horizon will bring at the present rate. */
  get wanted(): number {
    if (this.#requests < MIN_REQUESTS) return 0;
    return Math.floor((this.#units * LEASE_HORIZON_MS) / Math.max(this.#sampledMs, SHORTEST_SAMPLE_MS));
  }

  left(nowMs: number): number {
    let left = 0;
    for (const block of this.blocks) if (nowMs < block.expiresAtMs) left += block.left;
    return left;
  }

  /** The caller has checked that there is enough. Returns the last block drawn on. */
  spend(cost: number, nowMs: number): Block | undefined {
    let owed = cost;
    return this.blocks.find((block) => {
      const taken = nowMs < block.expiresAtMs ? Math.min(owed, block.left) : 0;
      block.left -= taken;
      owed -= taken;
      return owed === 0;
    });
  }

  /** A block is timed from when it was asked for, since the store charged it some time after that. */
  update(reading: Reading, cost: number, askedAtMs: number, nowMs: number): Block | undefined {
    this.#answer = reading;
    this.#answeredCost = cost;
    this.#answeredAtMs = nowMs;
    const { lease } = reading;
    if (lease?.schedule) this.timetable.add(lease.schedule, lease, askedAtMs, nowMs);
    if (!lease?.amount) return undefined;
    const block = { lease, expiresAtMs: askedAtMs + lease.lifeMs, left: lease.amount };
    this.blocks.push(block);
    return block;
  }

  /** Whether to fetch the next block now, so that no request has to wait for it. Never near the limit. */
  runsLow(nowMs: number): boolean {
    const lease = this.#answer?.lease;
    return !!lease && !lease.scarce && lease.amount > 1 && this.left(nowMs) <= lease.amount / 3;
  }

  /** While the store has told this isolate not to ask: how long until a retry can pass. */
  pausedForMs(cost: number, nowMs: number): number {
    const pauseMs = this.#answer?.lease?.pauseMs ?? 0;
    const elapsedMs = nowMs - this.#answeredAtMs;
    return elapsedMs < pauseMs
      ? Math.max(pauseMs, (cost >= this.#answeredCost && this.#answer?.waitMs) || 0) - elapsedMs
      : 0;
  }

  /** The store's last balance and what is in hand here. Other isolates' blocks count as spent. */
  read(waitMs: number, nowMs: number): Reading {
    const { remaining = 0, resetMs = 0, lease } = this.#answer ?? {};
    return readingOf(waitMs, {
      remaining:
        waitMs > 0 ? 0 : remaining - (lease?.amount ?? 0) + this.left(nowMs) + this.timetable.left(nowMs),
      resetMs: Math.max(waitMs, resetMs - (nowMs - this.#answeredAtMs)),
    });
  }
}
