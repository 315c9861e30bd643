import type { Lease, Schedule } from "../../stores/store.ts";

/** The next schedule is fetched up to this long before the last one ends, and at least half as long. */
const RENEW_BEFORE_MS = 2_500;

/** What one reply said about the store's clock is trusted this much less at the next. */
const CLOCK_DRIFT_MS = 2;

interface TimedBlock {
  readonly fromMs: number;
  readonly untilMs: number;
  readonly stamp: number;
  readonly resets: number;
  left: number;
}

/** The unspent part of a block, as the item of a return. */
export interface Unspent {
  cost: number;
  readonly stamp: number;
  readonly resets: number;
  readonly block: number;
}

/**
 * The scheduled blocks that one isolate holds for one counter. Their times are on the store's clock, which
 * was read between the question and the reply, so the isolate knows it only to within a round trip.
 */
export class Timetable {
  /** When the last schedule ends, on the store's clock. */
  endMs = 0;
  #blocks: TimedBlock[] = [];
  /** The store's clock is ahead of this isolate's by something between these two. */
  #leastAheadMs = 0;
  #mostAheadMs = 0;
  #renewAtMs = 0;

  add({ atMs, endMs, blocks }: Schedule, { resets }: Lease, askedAtMs: number, nowMs: number): void {
    // Earlier replies narrow the range, so that one slow reply does not shorten every block.
    const least = Math.max(atMs - nowMs, this.#leastAheadMs - CLOCK_DRIFT_MS);
    const most = Math.min(atMs - askedAtMs, this.#mostAheadMs + CLOCK_DRIFT_MS);
    const agrees = this.isRunning(askedAtMs) && least <= most;
    this.#leastAheadMs = agrees ? least : atMs - nowMs;
    this.#mostAheadMs = agrees ? most : atMs - askedAtMs;
    this.endMs = Math.max(this.endMs, endMs);
    this.#renewAtMs = this.endMs - this.#mostAheadMs - (RENEW_BEFORE_MS * (1 + Math.random())) / 2;
    for (const [fromMs, untilMs, left, stamp] of blocks)
      this.#blocks.push({ fromMs, untilMs, left, stamp, resets });
    this.#blocks.sort((a, b) => a.untilMs - b.untilMs);
  }

  isRunning(nowMs: number): boolean {
    return nowMs + this.#leastAheadMs < this.endMs;
  }

  /** True once for each schedule, when it is time to fetch the next. */
  takeRenewal(nowMs: number): boolean {
    if (nowMs < this.#renewAtMs || !this.isRunning(nowMs)) return false;
    this.#renewAtMs = nowMs + RENEW_BEFORE_MS / 4;
    return true;
  }

  /**
   * Spends the cost if it can, and returns a way to undo that. Near the edge of a window the store's clock
   * may be on either side, so the cost is then taken from the blocks of both.
   */
  spend(cost: number, nowMs: number): (() => void) | undefined {
    if (this.#blocks.length === 0) return undefined;
    const latestMs = nowMs + this.#mostAheadMs;
    const taken: [TimedBlock, number][] = [];
    const undo = (): void => {
      for (const [block, amount] of taken.splice(0)) block.left += amount;
    };
    for (let atMs = nowMs + this.#leastAheadMs; atMs <= latestMs; ) {
      const open = this.#blocks.filter(
        (block) => block.left > 0 && block.fromMs <= atMs && atMs < block.untilMs,
      );
      const lasting = open.filter(({ untilMs }) => untilMs > latestMs);
      let owed = cost;
      atMs = Number.POSITIVE_INFINITY;
      for (const block of [...lasting, ...open]) {
        const amount = Math.min(owed, block.left);
        if (amount === 0) continue;
        block.left -= amount;
        owed -= amount;
        taken.push([block, amount]);
        atMs = Math.min(atMs, block.untilMs);
      }
      if (owed > 0) return void undo();
    }
    return undo;
  }

  covers(cost: number, nowMs: number): boolean {
    const undo = this.spend(cost, nowMs);
    undo?.();
    return undo !== undefined;
  }

  /** How long until the blocks cover the cost. Infinite if they never will. */
  waitMs(cost: number, nowMs: number): number {
    for (const { fromMs, left } of this.#blocks) {
      const atMs = fromMs - this.#leastAheadMs;
      if (left > 0 && atMs > nowMs && this.covers(cost, atMs)) return atMs - nowMs;
    }
    return Number.POSITIVE_INFINITY;
  }

  /** What can be spent now. */
  left(nowMs: number): number {
    let left = 0;
    for (const block of this.#blocks)
      if (block.fromMs <= nowMs + this.#leastAheadMs && nowMs + this.#mostAheadMs < block.untilMs)
        left += block.left;
    return left;
  }

  /** What cancels the bookings. Each names its block by when it begins and, as a negative `block`, how long it lasts. */
  get cancellations(): Unspent[] {
    return this.#blocks.map(({ fromMs, untilMs, left, resets }) => ({
      cost: left,
      stamp: fromMs,
      resets,
      block: fromMs - untilMs,
    }));
  }

  /** Drops the blocks that have surely ended, and returns what is left of those that may still count. */
  takeUnspent(windowMs: number, nowMs: number): Unspent[] {
    const earliestMs = nowMs + this.#leastAheadMs;
    const unspent: Unspent[] = [];
    for (const block of this.#blocks) {
      const { untilMs, left, stamp, resets } = block;
      if (untilMs > earliestMs || left === 0 || earliestMs - untilMs > windowMs) continue;
      const last = unspent.at(-1);
      if (last?.stamp === stamp && last.resets === resets) last.cost += left;
      else unspent.push({ cost: left, stamp, resets, block: 0 });
    }
    this.#blocks = this.#blocks.filter(({ untilMs }) => untilMs > earliestMs);
    return unspent;
  }
}
