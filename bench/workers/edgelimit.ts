import { env } from "cloudflare:workers";
import { rateLimit } from "../../src/index.ts";
import { upstash } from "../../src/upstash.ts";
import { type Env, route } from "./route.ts";

export { CounterShard } from "../../src/index.ts";

export default route(
  rateLimit({ rules: JSON.parse((env as Env).RULES), upstash }),
  (c) => c.get("rateLimit").remaining,
);
