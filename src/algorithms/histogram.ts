/** Counts of answers by latency. Each bucket ends about a fifth later than the one before. */
export type Histogram = readonly number[];

const BUCKETS_PER_DOUBLING = 4;

export const bucketOf = (latencyMs: number): number =>
  Math.floor(BUCKETS_PER_DOUBLING * Math.log2(1 + Math.max(0, latencyMs)));

/** Position 3 is where bucket 3 begins, and 3.5 is its middle. */
const latencyAt = (position: number): number => 2 ** (position / BUCKETS_PER_DOUBLING) - 1;

export const clamp = (value: number, low: number, high: number): number =>
  Math.min(high, Math.max(low, value));
export const total = (counts: readonly number[]): number => counts.reduce((sum, count) => sum + count, 0);

export const addCounts = (
  a: readonly number[],
  b: readonly number[],
  weightOfA = 1,
  weightOfB = 1,
): number[] =>
  Array.from(
    { length: Math.max(a.length, b.length) },
    (_, index) => (a[index] ?? 0) * weightOfA + (b[index] ?? 0) * weightOfB,
  );

/** Adds to one count in place. It leaves no holes in the list, since JSON would send them as null. */
export function increment(counts: number[], index: number, by = 1): number[] {
  while (counts.length <= index) counts.push(0);
  counts[index] = (counts[index] ?? 0) + by;
  return counts;
}

/** The latency within which the quickest `answers` came. */
export function latencyOfQuickest(histogram: Histogram, answers: number): number {
  let left = answers;
  for (const [bucket, count] of histogram.entries()) {
    if (count > 0 && left <= count) return latencyAt(bucket + left / count);
    left -= count;
  }
  return latencyAt(histogram.length);
}

export const cappedMeanMs = (histogram: Histogram, capMs: number): number =>
  total(histogram.map((count, bucket) => count * Math.min(capMs, latencyAt(bucket + 0.5)))) /
  (total(histogram) || 1);
