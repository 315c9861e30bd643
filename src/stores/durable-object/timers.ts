export const pause = (durationMs: number): Promise<void> =>
  new Promise((resolve) => setTimeout(resolve, durationMs));

/** Waits for the work, but no longer than `durationMs`. The timer is cleared, since an object is billed while one is set. */
export async function within(durationMs: number, work: Promise<unknown>): Promise<void> {
  const late = Promise.withResolvers<void>();
  const timer = setTimeout(late.resolve, durationMs);
  await Promise.race([work, late.promise]).finally(() => clearTimeout(timer));
}
