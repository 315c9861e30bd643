import type { Rejection } from "../rules/request/rejection.ts";
import type { Fields } from "../runtime/limit-fields.ts";

export interface Problem {
  readonly status: number;
  readonly title: string;
  readonly detail: string;
  readonly [extension: string]: unknown;
}

const TITLES: Readonly<Record<Rejection["status"], string>> = {
  400: "Bad Request",
  403: "Forbidden",
  413: "Content Too Large",
  415: "Unsupported Media Type",
  503: "Service Unavailable",
};

/** An answer of our own. It reveals nothing of the origin's, so any page's script may read it. */
export function ownResponse(
  request: Request,
  status: number,
  body: string | null,
  fields: Fields,
  contentType?: string,
): Response {
  const origin = request.headers.get("origin");
  if (origin) {
    fields["Access-Control-Expose-Headers"] = Object.keys(fields).join(", ");
    fields["Access-Control-Allow-Origin"] = origin;
    fields["Access-Control-Allow-Credentials"] = "true";
  }
  if (contentType) fields["Content-Type"] = contentType;
  fields["Cache-Control"] = "no-store";
  return new Response(body, { status, headers: fields });
}

/** RFC 9457. */
export const problemResponse = (request: Request, problem: Problem, fields: Fields = {}): Response =>
  ownResponse(request, problem.status, JSON.stringify(problem), fields, "application/problem+json");

export const rejectionResponse = (request: Request, { status, reason, message }: Rejection): Response =>
  problemResponse(
    request,
    { status, title: TITLES[status], detail: message, reason },
    status === 503 ? { "Retry-After": "5" } : {},
  );
