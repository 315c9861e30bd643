// Our middleware, with a way to give it a million live keys without a million HTTP requests.

import { env } from "cloudflare:workers";
import { Hono } from "hono";
import { middlewareFor } from "../../src/http/middleware.ts";
import { parseConfig } from "../../src/rules/schema/parse.ts";
import { Deployment } from "../../src/runtime/deployment.ts";
import { addressOfKey } from "../addresses.ts";
import { type Env, route } from "./route.ts";

export { CounterShard } from "../../src/index.ts";

const deployment = new Deployment({ configFor: () => parseConfig(JSON.parse((env as Env).RULES)) });

export default new Hono()
  .get("/fill/:first/:count", async (c) => {
    const runtime = deployment.runtime(c.env as object);
    const checks = Array.from({ length: Number(c.req.param("count")) }, (_, index) => {
      // The same stride as the load's, so that neighbours do not arrive together.
      const address = addressOfKey(((Number(c.req.param("first")) + index) * 7_919) % 1_000_000);
      return runtime.decide(
        runtime.visit({ url: c.req.url, method: "GET", headers: { get: () => address } }),
        c.executionCtx,
      );
    });
    await Promise.all(checks);
    return c.body(null);
  })
  .route(
    "/",
    route(middlewareFor(deployment), (c) => c.get("rateLimit").remaining),
  );
