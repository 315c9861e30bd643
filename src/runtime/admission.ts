import type { Ending } from "../algorithms/gauge.ts";
import type { Context } from "../limiter/background.ts";
import { type Hold, needsSlot } from "../limiter/hold.ts";
import type { Visit } from "../rules/request/visit.ts";
import { ruleOf } from "../rules/rule.ts";
import { type Exchange, trueCost } from "../rules/true-cost.ts";
import { TICKET_LIFE_MS } from "../stores/store.ts";
import { counted, watchEnd } from "./response-end.ts";
import type { RequestResult } from "./result.ts";
import type { Runtime } from "./runtime.ts";

/** A hold survives two renewals that are lost or late. */
const RENEWALS_PER_LIFE = 3;

/** The answers by which an origin, or what stands before it, says that it is overloaded. */
const OVERLOAD_STATUSES = new Set([502, 503, 504, 524]);

/** Whether any rule holds a slot, settles a cost or measures the origin. */
export const needsFollowing = ({ hold, shedding }: RequestResult): boolean =>
  hold !== undefined || shedding !== undefined;

/** Follows an admitted request to its end. It knows only requests and responses, so it suits any framework. */
export class Admission {
  readonly #runtime: Runtime;
  readonly #result: RequestResult;
  readonly #visit: Visit;
  readonly #context: Context;
  readonly #exchange: Exchange = {};
  #hold: Hold | undefined;
  #renewal: ReturnType<typeof setInterval> | undefined;
  #measurements: ((ending: Ending) => void)[] = [];

  constructor(runtime: Runtime, result: RequestResult, visit: Visit, context: Context) {
    const { hold } = result;
    this.#runtime = runtime;
    this.#result = result;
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
        () => runtime.limiter.amend("renew", hold, context).catch(() => {}),
        lifeMs / RENEWALS_PER_LIFE,
      );
    }
    const { signal } = visit.request as Request;
    if (signal.aborted) this.end();
    else signal.addEventListener("abort", this.end);
  }

  /** Call as the request goes to the handler. Returns the request to hand on. */
  watchRequest(request: Request): Request {
    const { shedding = [] } = this.#result;
    this.#measurements = shedding.map(({ rule }) => this.#runtime.shedding.measure(rule, this.#context));
    // A GET or HEAD may keep its body, but may not be given another.
    if (!this.#countsUpload || !request.body || /^(GET|HEAD)$/.test(request.method)) return request;
    const body = counted(request.body, (count) => this.#add("requestBytes", count));
    return new Request(request, { body, duplex: "half" } as RequestInit);
  }

  /** Call with the handler's response. Returns the response to send. */
  watchResponse(response: Response): Response {
    this.#endMeasurements(OVERLOAD_STATUSES.has(response.status) ? "failed" : "succeeded");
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
    if (onBytes || this.#countsUpload || this.#hold?.checks.some(needsSlot))
      return watchEnd(
        response,
        { onEnd: this.end, onBytes, signal: (this.#visit.request as Request).signal },
        this.#context,
      );
    this.end();
    return response;
  }

  /** Settles the hold with what is known. Only the first call does anything. */
  readonly end = (): void => {
    this.#endMeasurements("abandoned");
    const hold = this.#hold;
    if (!hold) return;
    this.#hold = undefined;
    clearInterval(this.#renewal ?? null);
    const checks = hold.checks.map((check) => ({ ...check, cost: trueCost(check, this.#exchange) }));
    this.#runtime.limiter.release({ ...hold, checks }, this.#context);
  };

  get #countsUpload(): boolean {
    return this.#pricesBy("request-bytes") && this.#visit.bodyBytes === undefined;
  }

  #endMeasurements(ending: Ending): void {
    for (const end of this.#measurements.splice(0)) end(ending);
  }

  #add(field: "requestBytes" | "responseBytes", count: number): void {
    this.#exchange[field] = (this.#exchange[field] ?? 0) + count;
  }

  #pricesBy(cost: "request-bytes" | "response-bytes"): boolean {
    return this.#hold?.checks.some((check) => ruleOf(check).spec.cost === cost) ?? false;
  }
}
