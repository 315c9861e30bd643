/** Tells whether requests are queueing at an origin, by comparing their latencies with its usual ones. */

import { bucketOf, cappedMeanMs, type Histogram, latencyOfQuickest, total } from "./histogram.ts";

export interface Timings {
  /** Of the requests that succeeded. */
  readonly latencies: Histogram;
  readonly started: number;
}

/** The quickest two fifths of the answers are called quick. */
export const QUICK = 0.4;

/** On-time answers are called missing when they fall below this part of their usual share. */
const MIN_ON_TIME = 0.4;

/** A kind of request that is less than this part of the traffic is no reason to shed the rest. */
const MIN_JUDGED = 0.1;

/** An answer counts as at most this much slower than the quick ones, or long-polls would excuse any queue. */
const SLOWEST_EXTRA_MS = 2_000;

/** A smaller base would make the network's jitter look like a queue. */
const MIN_BASE_MS = 20;

/** Just after a cut, slow answers to earlier requests crowd the histogram, so ranks go by the smaller count. */
export const quantileMs = ({ latencies, started }: Timings, quantile: number): number =>
  latencyOfQuickest(latencies, quantile * Math.min(started, total(latencies)));

/** The base is about the mean latency. A queue is called short or long in proportion to it. */
export function baseMsOf(usual: Timings): number {
  const quickMs = quantileMs(usual, QUICK);
  return Math.max(MIN_BASE_MS, quickMs, cappedMeanMs(usual.latencies, quickMs + SLOWEST_EXTRA_MS));
}

/** Leaves out the requests that were answered in a bucket before `firstBucket`. */
export const fromBucket = (firstBucket: number, { latencies, started }: Timings): Timings => ({
  latencies: latencies.map((count, bucket) => (bucket < firstBucket ? 0 : count)),
  started: Math.max(0, started - total(latencies.slice(0, firstBucket))),
});

/**
 * How many on-time answers a sample lacks, or below 0 how many it has to spare. An answer is on time if it
 * is at most one base later than the quick ones. Where half usually are, 100 requests should bring at least
 * 20 such answers, and 5 would leave 15 missing.
 */
export function missingAnswers(
  usual: Timings,
  sample: Timings & { readonly outlasted: Histogram },
  firstBucket: number,
): number {
  const judged = fromBucket(firstBucket, usual);
  if (total(judged.latencies) <= MIN_JUDGED * (firstBucket > 0 ? usual.started : 0))
    return Number.NEGATIVE_INFINITY;
  const lateBucket = bucketOf(quantileMs(judged, QUICK) + baseMsOf(judged));
  const onTimeIn = ({ latencies }: Timings): number => total(latencies.slice(firstBucket, lateBucket));
  const shareOf = (timings: Timings): number =>
    onTimeIn(timings) / Math.max(timings.started, total(timings.latencies));
  const onTime = onTimeIn(sample);
  const late = sample.outlasted[lateBucket - 1] ?? 0;
  // When traffic rises, many that started are not due yet. When it falls, the late are from a busier time.
  const expected = Math.min((onTime + late) * shareOf(judged), sample.started * shareOf(usual));
  return expected * MIN_ON_TIME - onTime;
}

/**
 * How much later than usual answers are coming. A queue moves every quantile. Chance moves only one that
 * lies between a quick kind of request and a slow kind, so the middle of three estimates is taken.
 */
export function delayMsOf(usual: Timings, round: Timings): number {
  const delaysMs = [QUICK / 2, QUICK, QUICK * 1.5].map(
    (quantile) => quantileMs(round, quantile) - quantileMs(usual, quantile),
  );
  return delaysMs.sort((a, b) => a - b)[1] as number;
}
