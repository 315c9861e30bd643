import { env } from "cloudflare:workers";
import { Ratelimit } from "@upstash/ratelimit";
import { Redis } from "@upstash/redis/cloudflare";
import { WINDOW_MS } from "../window.ts";
import { addressOf, type Env, route } from "./route.ts";

const ratelimit = new Ratelimit({
  redis: Redis.fromEnv(env as never),
  limiter: Ratelimit.slidingWindow((env as Env).LIMIT, `${WINDOW_MS} ms`),
});

// The package has no middleware. This is the least that one could do: unless asked, it sends no headers.
export default route(
  async (c, next) => {
    const { success, limit, remaining, reset } = await ratelimit.limit(addressOf(c));
    c.set("remaining", remaining);
    if (success) return next();
    if (!(env as Env).SENDS_HEADERS) return c.text("Too many requests", 429);
    return c.text("Too many requests", 429, {
      "Retry-After": `${Math.ceil((reset - Date.now()) / 1_000)}`,
      "X-RateLimit-Limit": `${limit}`,
      "X-RateLimit-Remaining": `${remaining}`,
      "X-RateLimit-Reset": `${reset}`,
    });
  },
  (c) => c.get("remaining"),
);
