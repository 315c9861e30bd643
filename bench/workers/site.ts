// One isolate of the ordinary site. It answers with what the middleware decided, and whether that waited.

import { Hono } from "hono";
import { admin } from "../../src/admin.ts";
import { middlewareFor, type RateLimitEnv } from "../../src/http/middleware.ts";
import { parseConfig } from "../../src/rules/schema/parse.ts";
import { Deployment } from "../../src/runtime/deployment.ts";
import type { Env } from "./route.ts";

/** Far more promise callbacks than a decision from memory takes. No timer or reply can come between them. */
const TURNS = 200;

const rulesIn = (env: object): object => JSON.parse((env as Env).RULES);

const deployment = new Deployment({
  configFor: (env) => parseConfig(rulesIn(env)),
  linkFor: (self, env) => admin.link(self, env, rulesIn(env)),
});

const app = new Hono<RateLimitEnv>().use(middlewareFor(deployment)).all("*", (c) => c.body(null));

export default {
  async fetch(request: Request, env: Env, context: ExecutionContext): Promise<Response> {
    const { method, path, headers } = await request.json<{
      method: string;
      path: string;
      headers: HeadersInit;
    }>();
    let response: Response | undefined;
    const answering = (async () => {
      response = await app.fetch(
        new Request(`https://example.com${path}`, { method, headers }),
        env,
        context,
      );
    })();
    for (let turn = 0; turn < TURNS && !response; turn++) await undefined;
    const waited = !response;
    await answering;
    return Response.json({ waited, admitted: response?.ok });
  },
};
