import { politeFetch } from "../src/client.ts";
import { sleep } from "../src/limiter/background.ts";

type Send = (request: Request) => Promise<Response>;

export const CLIENTS = 50;
export const JOBS_EACH = 10;

/** All the clients share it, so the work takes at least 9 s. */
export const RULES = [{ name: "api", key: "global", algorithm: "token-bucket", limit: 50, window: "1s" }];

function retrying(pauseMs: (refusal: Response) => number): (send: Send) => Send {
  return (send) => async (request) => {
    for (;;) {
      const response = await send(request);
      if (response.status !== 429) return response;
      await response.text();
      await sleep(pauseMs(response));
    }
  };
}

export const STRATEGIES: Readonly<Record<string, (send: Send) => Send>> = {
  "retry after 100 ms": retrying(() => 100),
  "retry at Retry-After": retrying(({ headers }) => 1_000 * Number(headers.get("retry-after"))),
  politeFetch: (send) => politeFetch({ fetch: send }),
};

/** Each client does its jobs one after another, and knows nothing of the others. */
export async function runClients(
  strategy: (send: Send) => Send,
  url: string,
  send: Send,
): Promise<{ finished: number; refusals: number; seconds: number }> {
  const startMs = Date.now();
  const result = { finished: 0, refusals: 0 };
  async function work(): Promise<void> {
    const call = strategy(async (request) => {
      const response = await send(request);
      if (response.status === 429) result.refusals++;
      return response;
    });
    for (let job = 0; job < JOBS_EACH; job++) {
      const response = await call(new Request(url));
      await response.text();
      if (response.ok) result.finished++;
    }
  }
  await Promise.all(Array.from({ length: CLIENTS }, work));
  return { ...result, seconds: (Date.now() - startMs) / 1_000 };
}
