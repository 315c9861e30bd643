/** Expired records wait this many lifetimes for a sweep, so that a busy key rarely costs an alarm. */
const GRACE_LIFETIMES = 5;
export const MAX_GRACE_MS = 600_000;

/** The journal is read at every waking. A page sheds its expired records whenever it is written, so it can wait. */
export const MIN_JOURNAL_GRACE_MS = 10_000;
export const MIN_PAGE_GRACE_MS = 60_000;

/** After a pass over the pages, the next waits this long for each page left, which bounds the reads in vain. */
const PAUSE_PER_PAGE_MS = 100;
const MAX_PAUSE_MS = 1_200_000;

/** When a table's journal and pages are next swept, and how far the pass over the pages has got. */
export type Schedule = {
  journalDueAtMs: number;
  pagesDueAtMs: number;
  pausedUntilMs: number;
  /** Zero unless a pass is under way. */
  afterRowId: number;
  keptPages: number;
  unusedRowIds: number;
};

export const graceFor = (lifeMs: number, minGraceMs: number): number =>
  Math.min(MAX_GRACE_MS, Math.max(minGraceMs, lifeMs * GRACE_LIFETIMES));

export const pauseAfter = (keptPages: number): number =>
  Math.min(MAX_PAUSE_MS, keptPages * PAUSE_PER_PAGE_MS);

/** Moving a sweep costs rows, so one that is only a little late for `expiryMs` stays as it is. */
export const dueFor = (dueAtMs: number, expiryMs: number, graceMs: number): number =>
  dueAtMs > expiryMs + 2 * graceMs ? expiryMs + graceMs : dueAtMs;
