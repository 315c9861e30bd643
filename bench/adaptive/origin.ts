import { sleep } from "../../src/limiter/background.ts";

export interface Knee {
  /** How many requests it works on at once. The rest queue. */
  workers(): number;
  serviceMs(): number;
  /** With this many queued it answers 503 at once. */
  readonly maxQueue?: number;
}

/** An origin with a real knee: past `workers / serviceMs` requests, throughput stays flat and latency climbs. */
export function originWith({
  workers,
  serviceMs,
  maxQueue = Number.POSITIVE_INFINITY,
}: Knee): () => Promise<boolean> {
  const queue: (() => void)[] = [];
  let busy = 0;
  const startNext = (): void => {
    for (; busy < workers() && queue.length > 0; busy++) queue.shift()?.();
  };
  return async () => {
    if (busy >= workers() && queue.length >= maxQueue) return false;
    await new Promise<void>((resolve) => {
      queue.push(resolve);
      startNext();
    });
    await sleep(serviceMs());
    busy--;
    startNext();
    return true;
  };
}
