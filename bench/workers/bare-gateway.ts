// The gateway's two paths with no limiter in them: what the extra hop costs by itself.

import { WorkerEntrypoint } from "cloudflare:workers";

export class RateLimiter extends WorkerEntrypoint {
  limit(): object {
    return { success: true, remaining: null };
  }
}

export default {
  fetch: (request: Request, env: { ORIGIN: Fetcher }): Promise<Response> => env.ORIGIN.fetch(request),
};
