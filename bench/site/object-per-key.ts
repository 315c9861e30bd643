import { after, elapsedMs, sleep } from "../simulation/clock.ts";
import { oneWayMs } from "../simulation/geography.ts";
import type { Limit } from "../simulation/peak-use.ts";
import { PRODUCTION } from "../simulation/platform.ts";
import { noUsage, type Usage } from "../simulation/usage.ts";
import { limitsOn } from "./limits.ts";
import type { Arrival } from "./overlay.ts";
import type { System } from "./system.ts";

const ROUND_TRIP_MS = 10;

/**
 * A model of the object in `@hono-rate-limiter/cloudflare`. Every call reads and writes one row. A window begins
 * with its first call, which sets an alarm, and that writes the count back to 0.
 */
class KeyObject {
  readonly #usage: Usage;
  readonly #limit: Limit;
  readonly #readyAtMs: number;
  #hits = 0;
  #awakeUntilMs = 0;

  constructor(usage: Usage, limit: Limit, isNew: boolean) {
    this.#usage = usage;
    this.#limit = limit;
    this.#readyAtMs = elapsedMs() + (isNew ? PRODUCTION.firstUseMs : 0);
  }

  async admits(): Promise<boolean> {
    await sleep(oneWayMs(ROUND_TRIP_MS) + Math.max(0, this.#readyAtMs - elapsedMs()));
    this.#usage.calls++;
    this.#usage.rowsRead++;
    if (this.#hits === 0) {
      this.#usage.alarmsSet++;
      after(this.#limit.windowMs, () => {
        this.#usage.alarmsRun++;
        this.#write(0);
      });
    }
    const hits = this.#hits + 1;
    this.#write(hits);
    await sleep(PRODUCTION.confirmWriteMs + oneWayMs(ROUND_TRIP_MS));
    return hits <= this.#limit.limit;
  }

  #write(hits: number): void {
    const confirmedAtMs = elapsedMs() + PRODUCTION.confirmWriteMs;
    this.#hits = hits;
    this.#usage.rowsWritten++;
    this.#usage.awakeMs += confirmedAtMs - Math.max(elapsedMs(), this.#awakeUntilMs);
    this.#awakeUntilMs = confirmedAtMs;
  }
}

/** An object for each address and rule, near its client. If `isWarm`, every name has been used before. */
export function objectPerKey(isWarm: boolean): System {
  const usage = noUsage();
  const objects = new Map<string, KeyObject>();
  const newcomers = new Set<Arrival["client"]>();

  function objectFor({ client, beginsVisit }: Arrival, limit: Limit): KeyObject {
    // A visit that began before the run used its names then.
    if (beginsVisit && !isWarm) newcomers.add(client);
    const name = `${limit.limit}/${limit.windowMs} ${client.headers["cf-connecting-ip"]}`;
    const object = objects.get(name) ?? new KeyObject(usage, limit, newcomers.has(client));
    objects.set(name, object);
    return object;
  }

  return {
    async decide(arrival) {
      const answers = await Promise.all(
        limitsOn(arrival.step).map((limit) => objectFor(arrival, limit).admits()),
      );
      return { admitted: answers.every(Boolean), degraded: false };
    },
    usage: () => ({ ...usage }),
  };
}
