import { env } from "cloudflare:workers";
import { DurableObjectStore } from "@hono-rate-limiter/cloudflare";
import { rateLimiter } from "hono-rate-limiter";
import { WINDOW_MS } from "../window.ts";
import { addressOf, type Env, route } from "./route.ts";

export { DurableObjectRateLimiter } from "@hono-rate-limiter/cloudflare";

const { LIMIT, COUNTERS } = env as Env & { COUNTERS: never };

export default route(
  rateLimiter({
    windowMs: WINDOW_MS,
    limit: LIMIT,
    keyGenerator: addressOf,
    store: new DurableObjectStore({ namespace: COUNTERS }) as never,
  }),
  (c) => c.get("rateLimit").remaining,
);
