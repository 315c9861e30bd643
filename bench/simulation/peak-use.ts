export interface Limit {
  readonly algorithm: string;
  readonly limit: number;
  readonly windowMs: number;
}

/** A request was counted at some moment between being sent and being answered. */
export interface Admission {
  readonly atMs: number;
  readonly waitedMs: number;
}

/**
 * The most that one key had in use at any admission, by its algorithm's definition and with none of the
 * product's code. Admissions come in the order of their answers. Each is taken to have been counted at
 * the moment that favours the limiter, so a result above the limit is a certain fault.
 */
export function peakUse(admissions: readonly Admission[], limit: Limit): number {
  switch (limit.algorithm) {
    case "fixed-window":
    case "sliding-window":
      return peakOfWindows(admissions, limit);
    case "sliding-log":
      return peakOfLog(admissions, limit);
    case "token-bucket":
      return peakOfBucket(admissions, limit);
    default:
      throw new Error(`There is no check for ${limit.algorithm}.`);
  }
}

function peakOfWindows(admissions: readonly Admission[], { algorithm, windowMs }: Limit): number {
  const counts: number[] = [];
  let peak = 0;
  for (const { atMs, waitedMs } of admissions) {
    const index = Math.floor(atMs / windowMs);
    // One that waited across a boundary may belong to either window.
    if (index !== Math.floor((atMs - waitedMs) / windowMs)) continue;
    const current = (counts[index] ?? 0) + 1;
    counts[index] = current;
    const previous = algorithm === "sliding-window" ? (counts[index - 1] ?? 0) : 0;
    peak = Math.max(peak, current + (previous * (windowMs - (atMs % windowMs))) / windowMs);
  }
  return peak;
}

function peakOfLog(admissions: readonly Admission[], { windowMs }: Limit): number {
  let sentAtMs: number[] = [];
  let peak = 0;
  for (const { atMs, waitedMs } of admissions) {
    sentAtMs = [...sentAtMs, atMs - waitedMs].filter((ms) => ms > atMs - windowMs);
    peak = Math.max(peak, sentAtMs.length);
  }
  return peak;
}

function peakOfBucket(admissions: readonly Admission[], { limit, windowMs }: Limit): number {
  const lengthMs = (admissions.at(-1)?.atMs ?? 0) + 1;
  const sentByMs = new Uint32Array(lengthMs);
  const missingByMs = new Float64Array(lengthMs);
  let staleFromMs = 0;
  let peak = 0;
  for (const [index, { atMs, waitedMs }] of admissions.entries()) {
    const sentAtMs = atMs - waitedMs;
    sentByMs[sentAtMs] = (sentByMs[sentAtMs] ?? 0) + 1;
    staleFromMs = Math.min(staleFromMs, sentAtMs);
    // Of the admissions in one millisecond, the last sees the emptiest bucket.
    if (admissions[index + 1]?.atMs === atMs) continue;
    for (; staleFromMs <= atMs; staleFromMs++) {
      const refilled = Math.max(0, (missingByMs[staleFromMs - 1] ?? 0) - limit / windowMs);
      missingByMs[staleFromMs] = refilled + (sentByMs[staleFromMs] ?? 0);
    }
    peak = Math.max(peak, missingByMs[atMs] ?? 0);
  }
  // Sums of fractions are not exact.
  return Number(peak.toFixed(6));
}
