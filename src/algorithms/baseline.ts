import { addCounts, total } from "./histogram.ts";
import { baseMsOf, delayMsOf, fromBucket, QUICK, quantileMs, type Timings } from "./queue.ts";

/** How an origin answers when nothing is queued, which must be told apart from how it answers now. */
export interface Baseline {
  readonly usual: Timings;
  /** The base of `usual`, or 0 until something has been answered. */
  readonly baseMs: number;
  /** The latency of quick answers, and the throughput, over about the last hundred answers. */
  readonly recentMs: number;
  readonly answersPerMs: number;
  readonly answers: number;
  /** Latency and throughput when latency last moved, and how much queue the cuts since would have removed. */
  readonly markMs: number;
  readonly markPerMs: number;
  readonly cutMs: number;
}

export const UNKNOWN_BASELINE: Baseline = {
  usual: { latencies: [], started: 0 },
  baseMs: 0,
  recentMs: 0,
  answersPerMs: 0,
  answers: 0,
  markMs: 0,
  markPerMs: 0,
  cutMs: 0,
};

const SMOOTHING_ANSWERS = 100;

/** The usual timings cover about this long, and at least this many requests. */
const MEMORY_MS = 30_000;
const MEMORY_REQUESTS = 500;

/** A delay of up to this part of the base counts as no queue. */
export const CALM = 0.3;

export const withUsual = (baseline: Baseline, usual: Timings): Baseline => ({
  ...baseline,
  usual,
  baseMs: baseMsOf(usual),
});

interface Round {
  readonly timings: Timings;
  readonly roundMs: number;
  /** Answers in earlier buckets say nothing about the queue. */
  readonly firstBucket: number;
  readonly shedding: boolean;
  readonly lacksAnswers: boolean;
}

export function observe(
  before: Baseline,
  { timings, roundMs, firstBucket, shedding, lacksAnswers }: Round,
): Baseline {
  const judged = fromBucket(firstBucket, timings);
  const succeeded = total(judged.latencies);
  if (succeeded === 0 || judged.started === 0) return before;
  const weight = succeeded / (succeeded + Math.min(before.answers, SMOOTHING_ANSWERS));
  const recentMs = before.recentMs + (quantileMs(judged, QUICK) - before.recentMs) * weight;
  const answersPerMs = before.answersPerMs + (succeeded / roundMs - before.answersPerMs) * weight;
  const recent = { recentMs, answersPerMs, answers: before.answers + succeeded };
  const freshMark = { markMs: recentMs, markPerMs: answersPerMs, cutMs: 0 };
  const hasMoved = recentMs < before.markMs * 0.8 || recentMs > before.markMs * 1.25;
  const next = { ...before, ...recent, ...((hasMoved || before.cutMs === 0) && freshMark) };

  // A queue shrinks under cuts while throughput holds. Otherwise it is none: the origin is just that slow.
  const hasLostThroughput = answersPerMs < next.markPerMs * 0.7;
  const isSlower = next.cutMs > (recentMs + before.baseMs) * (hasLostThroughput ? 1 : 2);
  if (before.baseMs === 0 || isSlower) return withUsual({ ...next, ...freshMark }, timings);

  const delayInBases = delayMsOf(fromBucket(firstBucket, before.usual), judged) / before.baseMs;
  if (lacksAnswers || (shedding && delayInBases > 0)) return next;
  // Answers quicker than usual under shedding show that the usual timings include a queue, so those fade fast.
  const oldWeight =
    shedding && delayInBases < -0.1
      ? 1 - weight
      : Math.max(1 - roundMs / MEMORY_MS, MEMORY_REQUESTS / (MEMORY_REQUESTS + succeeded));
  // A delayed round counts for little, or a queue that grows slowly would come to be usual.
  const newWeight = delayInBases > CALM ? 0.1 : 1;
  return withUsual(next, {
    latencies: addCounts(before.usual.latencies, timings.latencies, oldWeight, newWeight),
    started: before.usual.started * oldWeight + timings.started * newWeight,
  });
}

/** Notes that admissions were cut by `cutMs` of the origin's time. 0 says that there was no queue to cut. */
export const afterCut = (baseline: Baseline, cutMs: number): Baseline => ({
  ...baseline,
  cutMs: cutMs > 0 ? baseline.cutMs + cutMs : 0,
});
