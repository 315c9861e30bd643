import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate } from "node:timers/promises";
import { seededRandom } from "../random.ts";

/** A midnight, UTC, so that windows begin with the run. */
export const START_MS = Date.UTC(2100, 0, 1);

/** A request, or one instance of an object. Its timers and calls end with it. */
export interface Owner {
  readonly isAlive: boolean;
  /** A timer or a call has begun. */
  beginWork(): void;
  endWork(): void;
  /** Runs `send` when the platform lets a call leave. That must call `done` once the call is over. */
  connect(send: (done: () => void) => void): void;
}

export interface Timer {
  run: (() => void) | undefined;
  readonly owner: Owner | undefined;
}

/** An `await` keeps its owner, whoever resolves the promise, as it does in workerd. */
const owners = new AsyncLocalStorage<Owner | undefined>();
const timersByMs = new Map<number, Timer[]>();
let nowMs = 0;
let isRunning = false;

/** The time since the start of the run. It stands still while code runs. */
export const elapsedMs = (): number => nowMs;

export const currentOwner = (): Owner | undefined => owners.getStore();

/** Code with no owner is the world's own, and is never cut off. */
export const runAs = <T>(owner: Owner | undefined, work: () => T): T => owners.run(owner, work);

/** Sets a timer, which takes at least a millisecond. */
export function after(delayMs: number, run: () => void, owner?: Owner): Timer {
  const atMs = nowMs + Math.max(1, Math.ceil(delayMs || 0));
  const timer = { run, owner };
  owner?.beginWork();
  if (!timersByMs.get(atMs)?.push(timer)) timersByMs.set(atMs, [timer]);
  return timer;
}

export function cancel(timer: Timer | undefined): void {
  if (!timer?.run) return;
  timer.run = undefined;
  timer.owner?.endWork();
}

export const sleep = (durationMs: number): Promise<void> =>
  new Promise((resolve) => after(durationMs, resolve));

function nextTimerMs(): number {
  for (let atMs = nowMs + 1; atMs <= nowMs + 1_000; atMs++) if (timersByMs.has(atMs)) return atMs;
  if (timersByMs.size === 0) throw new Error("The simulation waits for something that can never happen.");
  return timersByMs.keys().reduce((first, atMs) => Math.min(first, atMs));
}

/** Node runs a tick only once every pending promise callback has run. */
const microtasksDone = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

async function runNextMs(): Promise<void> {
  nowMs = nextTimerMs();
  for (const timer of timersByMs.get(nowMs) as Timer[]) {
    const { run, owner } = timer;
    if (!run || owner?.isAlive === false) continue;
    cancel(timer);
    if (owner) runAs(owner, run);
    else run();
    // Each event runs as far as it can before the next begins, which is also an object's input gate.
    await microtasksDone();
  }
  timersByMs.delete(nowMs);
}

/**
 * Runs `script` in virtual time, skipping whatever is idle. Meanwhile it stands in for the global clock,
 * timers and `Math.random`, so the real limiter runs unchanged and repeatably.
 */
export async function inVirtualTime<T>(seed: number, script: () => Promise<T>): Promise<T> {
  if (isRunning) throw new Error("Only one simulation can run at a time.");
  const real = { setTimeout, clearTimeout, now: Date.now, random: Math.random };
  isRunning = true;
  nowMs = 0;
  Date.now = () => START_MS + nowMs;
  Math.random = seededRandom(seed);
  Object.assign(globalThis, {
    setTimeout: (run: () => void, delayMs: number) => after(delayMs, run, currentOwner()),
    // The test runner may clear a timer that it set before the run.
    clearTimeout: (timer?: Timer) => (timer && "owner" in timer ? cancel(timer) : real.clearTimeout(timer)),
  });
  try {
    let isOver = false;
    const result = script();
    const end = (): void => {
      isOver = true;
    };
    result.then(end, end);
    await microtasksDone();
    while (!isOver) await runNextMs();
    return await result;
  } finally {
    Object.assign(globalThis, { setTimeout: real.setTimeout, clearTimeout: real.clearTimeout });
    Date.now = real.now;
    Math.random = real.random;
    timersByMs.clear();
    isRunning = false;
    // A long series of runs must not starve the real event loop.
    await setImmediate();
  }
}
