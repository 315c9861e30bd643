// Our objects and the peer's, for the scenarios that need production's conditions or a bill.

import { DurableObjectRateLimiter as PeerObject } from "@hono-rate-limiter/cloudflare";
import { ControlPlane as OurControlPlane } from "../../src/admin.ts";
import { CounterShard as OurObject } from "../../src/index.ts";
import type { Conditions } from "../conditions.ts";
import { usage, Weather } from "./weather.ts";

const conditionsIn = (env: unknown): Conditions => (env as { CONDITIONS: Conditions }).CONDITIONS;

export class CounterShard extends OurObject {
  readonly #weather = new Weather(this.ctx);

  override execute(message: string): string {
    return this.#weather.around(conditionsIn(this.env), () => super.execute(message)) as never;
  }

  override alarm(): Promise<void> {
    return this.#weather.aroundAlarm(() => super.alarm());
  }
}

export class ControlPlane extends OurControlPlane {
  readonly #weather = new Weather(this.ctx);

  override relay(...values: Parameters<OurControlPlane["relay"]>): never {
    return this.#weather.around(conditionsIn(this.env), () => super.relay(...values)) as never;
  }

  override sync(...values: Parameters<OurControlPlane["sync"]>): never {
    return this.#weather.around(conditionsIn(this.env), () => super.sync(...values)) as never;
  }

  override alarm(): Promise<void> {
    return this.#weather.aroundAlarm(() => super.alarm?.());
  }
}

export class DurableObjectRateLimiter extends PeerObject {
  readonly #weather = new Weather(this.ctx);

  override update(hits: number, windowMs: number): ReturnType<PeerObject["update"]> {
    return this.#weather.around(conditionsIn(this.env), () => super.update(hits, windowMs));
  }
}

export default { fetch: (): Response => Response.json(usage) };
