import { type Algorithm, capacity, type Leasing, type Policy, type State } from "./algorithm.ts";
import { afterBooking, type Booking } from "./bookings.ts";

/** Blocks begin on a grid, so that the bookings of any number of isolates make a short list. */
const TICKS_PER_WINDOW = 16;
const SHORTEST_TICK_MS = 25;
const LONGEST_TICK_MS = 250;

/** Bounds the work and the reply for windows of a few milliseconds. */
const MAX_TICKS = 500;

/** A schedule ends with a window if one ends this near, since a short part of a window is easily left unspent. */
const ROUNDING_MS = 2_000;

/** A schedule that ends inside a window overlaps the next by this much, which leaves no gap between them. */
const OVERLAP_MS = 1_000;

/** Tokens on loan count against the burst, so they last for at most this part of the time that it takes to fill. */
const BUCKET_LIFE_SHARE = 0.85;
const LONGEST_BUCKET_LIFE_MS = 4_000;

/** Spare quota covers a burst of this many requests beyond twice the usual demand. */
const BURST_REQUESTS = 10;

/** The part of the spare quota that is lent. The rest is for requests that go to the store. */
const SPARE_LENT = 0.3;

/** Quota that may be spent between two times on the store's clock. A refund names it by `stamp`. */
export type ScheduledBlock = [fromMs: number, untilMs: number, amount: number, stamp: number];

/** What one isolate asks for. */
export interface Claim {
  readonly fromMs: number;
  readonly untilMs: number;
  readonly unitsPerMs: number;
  /** The usual cost of a request. Blocks are multiples of it. */
  readonly cost: number;
  /** Its part of the limit when there is too little for everyone. */
  readonly share: number;
  /** Its part of the limit when there is more than enough. */
  readonly spareShare: number;
  /** What no block may take: the share of higher priorities, and room for requests that go to the store. */
  readonly keep: number;
}

/** A time at which a block may begin, and how much the isolate's allowance grows then. */
interface Tick {
  readonly atMs: number;
  readonly untilMs: number;
  readonly stamp: number;
  readonly allowance: number;
  /** Allowance that has found no room lapses here. */
  readonly startsAfresh: boolean;
}

const clamp = (value: number, least: number, most: number): number => Math.min(most, Math.max(least, value));

const tickMsFor = (spanMs: number): number =>
  clamp(Math.ceil(spanMs / TICKS_PER_WINDOW), SHORTEST_TICK_MS, LONGEST_TICK_MS);

const nextTickMs = (atMs: number, tickMs: number, originMs = 0): number =>
  atMs - ((atMs - originMs) % tickMs) + tickMs;

/** What the isolate gets for a span of time in which all isolates together can have `supply`. */
function portion({ unitsPerMs, cost, share, spareShare }: Claim, supply: number, spanMs: number): number {
  const expected = unitsPerMs * spanMs;
  const spare = clamp((supply * spareShare - expected) * SPARE_LENT, 0, expected + BURST_REQUESTS * cost);
  return Math.min(expected, supply * share) + spare;
}

/** A bucket lends at an even rate. Its blocks overlap, so the isolate always holds several. */
function bucketTicks(policy: Policy, claim: Claim, remaining: number): [Tick[], endMs: number] {
  const refillPerMs = policy.limit / policy.windowMs;
  const tickMs = tickMsFor(capacity(policy) / refillPerMs);
  const longestMs = (BUCKET_LIFE_SHARE * (capacity(policy) - claim.keep)) / refillPerMs;
  const wholeTicksMs = Math.floor(Math.min(longestMs, LONGEST_BUCKET_LIFE_MS) / tickMs) * tickMs;
  const lifeMs = wholeTicksMs || Math.ceil(longestMs);
  const supplyPerMs = refillPerMs + remaining / (claim.untilMs - claim.fromMs + lifeMs);
  const perMs = portion(claim, supplyPerMs * lifeMs, lifeMs) / lifeMs;
  const ticks: Tick[] = [];
  let atMs = claim.fromMs;
  while (atMs < claim.untilMs && ticks.length < MAX_TICKS) {
    const nextMs = nextTickMs(atMs, tickMs);
    const allowance = perMs * (nextMs - atMs);
    const startsAfresh = ticks.length % TICKS_PER_WINDOW === 0;
    ticks.push({ atMs, untilMs: atMs + lifeMs, stamp: claim.fromMs, allowance, startsAfresh });
    atMs = nextMs;
  }
  return [ticks, atMs];
}

/** A fixed window lends all at its start. A sliding one lends as the window before it fades. */
function windowTicks(
  algorithm: Algorithm,
  policy: Policy,
  claim: Claim,
  first: State,
  remaining: number,
): [Tick[], endMs: number] {
  const leasing = algorithm.leasing as Required<Leasing<State>>;
  const tickMs = tickMsFor(policy.windowMs);
  const limit = policy.limit - claim.keep;
  const ticks: Tick[] = [];
  let startMs = claim.fromMs;
  for (let isLast = false; !isLast && ticks.length < MAX_TICKS; ) {
    const state = algorithm.advance(first, policy, startMs);
    const edgeMs = leasing.windowEndMs(state, policy);
    const edgeBeforeMs = edgeMs - policy.windowMs;
    const slides = leasing.countsUntilMs(state, policy) > edgeMs;
    const endsWithWindow = edgeMs <= claim.untilMs + ROUNDING_MS;
    const endMs = endsWithWindow ? edgeMs : nextTickMs(claim.untilMs, tickMs, edgeBeforeMs);
    isLast = endMs + Math.min(ROUNDING_MS, policy.windowMs / 2) >= claim.untilMs;
    const spanMs = endMs - startMs;
    // A sliding window that is full each time frees one part at each tick, and has one more free at its start.
    const fadePerMs = slides ? limit / (policy.windowMs + tickMs) : 0;
    const isWhole = startMs > claim.fromMs || (startMs === edgeBeforeMs && endsWithWindow);
    const stock = isWhole ? limit - fadePerMs * policy.windowMs : remaining;
    const supply = stock + fadePerMs * Math.max(0, spanMs - tickMs);
    const total = portion(claim, supply, spanMs);
    // What the isolate leaves of its share is free in the next window too, so its blocks can begin sooner.
    const paced = Math.max(total, supply * claim.spareShare);
    const fadeShare = supply > 0 ? total / supply : 0;
    const atStart = stock * fadeShare + paced - total;
    const stamp = algorithm.stamp?.(state, policy) ?? startMs;
    const untilMs = Math.min(edgeMs, endMs + OVERLAP_MS);
    let [atMs, allowed] = [startMs, 0];
    do {
      const due = Math.min(total, atStart + fadePerMs * fadeShare * (atMs - startMs));
      ticks.push({ atMs, untilMs, stamp, allowance: due - allowed, startsAfresh: atMs === startMs });
      [atMs, allowed] = [nextTickMs(atMs, tickMs, edgeBeforeMs), due];
    } while (slides && atMs < endMs);
    startMs = endMs;
  }
  return [ticks, startMs];
}

/** One tick or earlier booking, as the planning passes it. */
interface Step {
  readonly atMs: number;
  readonly booking?: Booking;
  readonly tick?: Tick;
  /** The state before the step, and the block that is lent at it. */
  state?: State;
  amount: number;
}

/**
 * Plans one isolate's blocks, and adds them to the bookings. The algorithm itself is run through every
 * booking, old and new, so the limit holds however wrong the claim's shares may be.
 */
export function planSchedule(
  algorithm: Algorithm,
  policy: Policy,
  present: State,
  bookings: readonly Booking[],
  claim: Claim,
): { blocks: ScheduledBlock[]; bookings: Booking[]; endMs: number } {
  const leasing = algorithm.leasing as Leasing<State>;
  const { cost, keep, fromMs } = claim;
  const roomIn = (state: State): number => algorithm.remaining(state, policy) - keep;
  const bookingOf = ({ atMs, untilMs }: Tick, amount: number): Booking => [
    atMs,
    amount,
    leasing.windowEndMs ? 0 : untilMs - atMs,
  ];

  const earlier = bookings.filter(([atMs]) => atMs < fromMs);
  const booked = earlier.reduce((state, each) => afterBooking(algorithm, policy, state, each), present);
  const first = algorithm.advance(booked, policy, fromMs);
  const remaining = Math.max(0, roomIn(first));
  const [ticks, endMs] = leasing.windowEndMs
    ? windowTicks(algorithm, policy, claim, first, remaining)
    : bucketTicks(policy, claim, remaining);
  const steps: Step[] = [
    ...bookings.slice(earlier.length).map((booking) => ({ atMs: booking[0], booking, amount: 0 })),
    ...ticks.map((tick) => ({ atMs: tick.atMs, tick, amount: 0 })),
  ].sort((a, b) => a.atMs - b.atMs);

  // A random start rounds shares of less than one request fairly, and spreads isolates over the ticks.
  let owed = Math.random() * cost;
  let state = first;
  for (let index = 0, reached = -1; index < steps.length; index++) {
    const step = steps[index] as Step;
    const { tick, booking } = step;
    step.state = state;
    if (tick && index > reached) {
      owed = (tick.startsAfresh ? owed % cost : owed) + tick.allowance;
      const room = owed < cost ? 0 : roomIn(algorithm.advance(state, policy, tick.atMs));
      step.amount = Math.max(0, Math.floor(Math.min(owed, room) / cost) * cost);
      owed -= step.amount;
    }
    reached = Math.max(reached, index);
    if (tick && step.amount > 0) state = afterBooking(algorithm, policy, state, bookingOf(tick, step.amount));
    if (!booking) continue;
    state = afterBooking(algorithm, policy, state, booking);
    const shortfall = -roomIn(state);
    if (shortfall <= 0) continue;
    // An earlier promise no longer fits. The latest new block that counts against it shrinks, and we go on from there.
    const latest = steps.findLastIndex(({ amount }, position) => position < index && amount > 0);
    const culprit = steps[latest];
    const then = culprit && algorithm.advance(culprit.state, policy, culprit.atMs);
    if (!then || leasing.countsUntilMs(then, policy) <= step.atMs) continue;
    const cut = Math.ceil(Math.max(shortfall, culprit.amount / 4) / cost) * cost;
    owed += Math.min(cut, culprit.amount);
    culprit.amount = Math.max(0, culprit.amount - cut);
    [index, state] = [latest - 1, culprit.state as State];
  }

  const blocks: ScheduledBlock[] = [];
  const all = [...earlier];
  for (const { tick, booking, amount } of steps) {
    if (tick && amount > 0) blocks.push([tick.atMs, tick.untilMs, amount, tick.stamp]);
    const added = booking ?? (tick && amount > 0 && bookingOf(tick, amount));
    if (!added) continue;
    const [atMs, units, lifeMs] = added;
    const same = booking ? -1 : all.findLastIndex((other) => other[0] === atMs && other[2] === lifeMs);
    if (same < 0) all.push(added);
    else all[same] = [atMs, (all[same] as Booking)[1] + units, lifeMs];
  }
  return { blocks, bookings: all, endMs };
}
