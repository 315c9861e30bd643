import type { Outcome } from "../limiter/outcome.ts";
import type { RuleSpec } from "../rules/schema/rule.ts";
import { type Fields, violatedPolicies } from "../runtime/limit-fields.ts";
import { ownResponse, type Problem, problemResponse } from "./problems.ts";
import { waitingPage } from "./waiting-page.ts";

const PROBLEM_TYPES = "https://iana.org/assignments/http-problem-types#";

const DETAILS: Readonly<Record<NonNullable<Outcome["reason"]>, string>> = {
  "cost-exceeds-limit": "This request costs more than the limit allows, so waiting will not help.",
  "store-unavailable": "The rate limiter cannot count requests at the moment.",
  "store-overloaded": "The rate limiter is overloaded, and this client is among its busiest.",
  banned: "This client was refused too often, and is shut out for a time.",
  shed: "The service is at its capacity.",
};

interface Refusal {
  readonly status: number;
  readonly reason: Outcome["reason"];
  readonly violated: readonly string[];
  readonly fields: Fields;
}

interface Ready {
  readonly body: string;
  readonly init: ResponseInit;
}

/** A flood gets the same answer for a second at a time. */
let last: { readonly refusal: Refusal; ready?: Ready } | undefined;

const isUnavailable = (reason: Outcome["reason"]): boolean =>
  reason === "store-unavailable" || reason === "shed";

/** The rule's own `response` if it has one, a page for a browser, and otherwise a problem document. */
export function refusalResponse(
  request: Request,
  outcome: Outcome,
  fields: Fields,
  custom: RuleSpec["response"],
): Response {
  const { reason } = outcome;
  const unavailable = isUnavailable(reason);
  const status = custom?.status ?? (unavailable ? 503 : 429);
  const retryAfter = fields["Retry-After"];
  if (custom?.redirect)
    return ownResponse(request, custom.status ?? 302, null, { ...fields, Location: custom.redirect });
  if (custom?.body !== undefined || (custom && status < 400)) {
    return ownResponse(
      request,
      status,
      custom.body || null,
      fields,
      custom.contentType ?? "text/plain; charset=utf-8",
    );
  }
  if (retryAfter && request.headers.get("accept")?.startsWith("text/html")) {
    fields["Content-Security-Policy"] = "default-src 'none'; style-src 'unsafe-inline'";
    const page = waitingPage(Number(retryAfter), request.method === "GET", unavailable);
    return ownResponse(request, status, page, fields, "text/html; charset=utf-8");
  }
  const refusal = { status, reason, violated: violatedPolicies(outcome), fields };
  if (request.headers.has("origin")) return problemResponse(request, problemOf(refusal), fields);
  if (last && isSame(last.refusal, refusal)) {
    // Made ready only once it repeats, since refusals that all differ would pay for it and gain nothing.
    last.ready ??= madeReady(request, refusal);
    return new Response(last.ready.body, last.ready.init);
  }
  last = { refusal: { ...refusal, fields: { ...fields } } };
  return problemResponse(request, problemOf(refusal), fields);
}

function madeReady(request: Request, refusal: Refusal): Ready {
  const problem = problemOf(refusal);
  const { headers } = problemResponse(request, problem, { ...refusal.fields });
  return { body: JSON.stringify(problem), init: { status: refusal.status, headers: new Headers(headers) } };
}

function isSame(a: Refusal, b: Refusal): boolean {
  for (const name in a.fields) if (a.fields[name] !== b.fields[name]) return false;
  for (const name in b.fields) if (!(name in a.fields)) return false;
  return (
    a.status === b.status &&
    a.reason === b.reason &&
    a.violated.length === b.violated.length &&
    a.violated.every((name, index) => name === b.violated[index])
  );
}

function problemOf({ status, reason, violated, fields }: Refusal): Problem {
  const unavailable = isUnavailable(reason);
  const kind = unavailable
    ? "temporary-reduced-capacity"
    : reason === "banned"
      ? "abnormal-usage-detected"
      : "quota-exceeded";
  return {
    type: PROBLEM_TYPES + kind,
    title: unavailable ? "Service Unavailable" : "Too Many Requests",
    status,
    detail: reason ? DETAILS[reason] : `Try again in ${fields["Retry-After"]} s.`,
    "violated-policies": violated,
    reason,
  };
}
