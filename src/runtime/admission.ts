import type { Result } from "../features/shedding.ts";
import type { Context } from "../limiter/check.ts";
import { type Hold, needsSlot } from "../limiter/hold.ts";
import type { Outcome } from "../limiter/outcome.ts";
import type { Visit } from "../rules/request/visit.ts";
import type { RuleSpec } from "../rules/schema/rule.ts";
import { type Exchange, trueCost } from "../rules/true-cost.ts";
import { TICKET_LIFE_MS } from "../stores/store.ts";
import { counted, watchEnd } from "./response-end.ts";
import type { Engine } from "./runtime.ts";

/** A hold survives two renewals that are lost or late. */
const RENEWALS_PER_LIFE = 3;

/** The answers by which an origin, or what stands before it, says that it is overloaded. */
const OVERLOAD_STATUSES = new Set([502, 503, 504, 524]);

/** Follows an admitted request to its end, for the rules that hold a slot, settle a cost or measure the origin. */
export class Passage {
  readonly #engine: Engine;
  readonly #outcome: Outcome;
  readonly #visit: Visit;
  readonly #context: Context;
  readonly #exchange: Exchange = {};
  #hold: Hold | undefined;
  #renewal: ReturnType<typeof setInterval> | undefined;
  #landings: ((result: Result) => void)[] = [];

  constructor(engine: Engine, outcome: Outcome, visit: Visit, context: Context) {
    const { hold } = outcome;
    this.#engine = engine;
    this.#outcome = outcome;
    this.#visit = visit;
    this.#context = context;
    this.#hold = hold;
    if (hold) {
      const lifeMs = Math.min(
        TICKET_LIFE_MS,
        ...hold.checks.filter(needsSlot).map(({ meter }) => meter.windowMs),
      );
      // The limiter logs a store that fails, and a hold that it cannot reach expires.
      this.#renewal = setInterval(
        () => engine.limiter.amend("renew", hold, context).catch(() => {}),
        lifeMs / RENEWALS_PER_LIFE,
      );
    }
    const { signal } = visit.request as Request;
    if (signal.aborted) this.end();
    else signal.addEventListener("abort", this.end);
  }

  /** Call as the request goes to the handler. Returns the request to hand on. */
  depart(request: Request): Request {
    this.#landings = this.#outcome.verdicts
      .filter(({ check }) => check.limit.role === "shedding")
      .map(({ check }) => this.#engine.limiter.shedding.track(check, this.#context));
    if (!this.#pricesBy("request-bytes") || this.#visit.bodyBytes !== undefined || !request.body)
      return request;
    const body = counted(request.body, (count) => this.#add("requestBytes", count));
    return new Request(request, { body, duplex: "half" } as RequestInit);
  }

  /** Call with the handler's response. Returns the response to send. */
  arrive(response: Response): Response {
    this.#land(OVERLOAD_STATUSES.has(response.status) ? "failed" : "succeeded");
    this.#exchange.response = response;
    const length =
      this.#visit.method === "HEAD" || !(response.body || response.webSocket)
        ? "0"
        : response.headers.get("content-length");
    this.#exchange.responseBytes = Number(length) || 0;
    const onBytes =
      length === null && this.#pricesBy("response-bytes")
        ? (count: number) => this.#add("responseBytes", count)
        : undefined;
    const stillUploading = this.#pricesBy("request-bytes") && this.#visit.bodyBytes === undefined;
    if (onBytes || stillUploading || this.#hold?.checks.some(needsSlot))
      return watchEnd(response, { onEnd: this.end, onBytes }, this.#context);
    this.end();
    return response;
  }

  /** Settles the hold with what is known. Only the first call does anything. */
  readonly end = (): void => {
    this.#land("abandoned");
    const hold = this.#hold;
    if (!hold) return;
    this.#hold = undefined;
    clearInterval(this.#renewal ?? null);
    const checks = hold.checks.map((check) => ({
      ...check,
      cost: trueCost(this.#specOf(check.limit.name), check, this.#exchange),
    }));
    this.#engine.limiter.release({ ...hold, checks }, this.#context);
  };

  #land(result: Result): void {
    for (const land of this.#landings.splice(0)) land(result);
  }

  #add(field: "requestBytes" | "responseBytes", count: number): void {
    this.#exchange[field] = (this.#exchange[field] ?? 0) + count;
  }

  #pricesBy(cost: RuleSpec["cost"]): boolean {
    return this.#hold?.checks.some(({ limit }) => this.#specOf(limit.name).cost === cost) ?? false;
  }

  #specOf(name: string): RuleSpec {
    return this.#engine.rules.named(name)?.spec as RuleSpec;
  }
}
