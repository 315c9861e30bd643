import { decodeSegment } from "./request/path.ts";
import { invalid } from "./schema/values.ts";

/** Stands for a `:name` segment. No literal segment can equal it. */
export const ANY_SEGMENT = "/";

export interface PathPattern {
  /** The whole segments before any `*`, by which the pattern is indexed. */
  readonly prefix: readonly string[];
  readonly expression: RegExp;
  /** The names of the expression's groups, in order. */
  readonly params: readonly string[];
}

const escaped = (text: string): string => text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");

/**
 * Reads `/login`, `/items/:id`, `/api/*` or `*.css`. A `*` stands for any text, slashes included.
 * There may be only one, which keeps matching linear in the length of the path.
 */
export function parsePathPattern(input: unknown): PathPattern | Error {
  if (typeof input !== "string" || !/^[/*][^?#]{0,255}$/.test(input)) {
    return invalid('a path such as /login, /items/:id, /api/* or "*.css", with no query', input);
  }
  if (input.split("*").length > 2) return invalid("a path with at most one *", input);
  const written = input.split("/").filter(Boolean);
  if (written.some((segment) => /^(\.\.?|\{.*\})$/.test(segment) || /^:(?!\w+$)/.test(segment))) {
    return invalid("a path with no . or .. segment, and with parameters written as /:name/", input);
  }
  const segments = written.map((segment) => (segment.startsWith(":") ? ANY_SEGMENT : segment));
  const sources = segments.map((segment, index) => {
    if (segment === ANY_SEGMENT) return "/([^/]+)";
    // `/api/*` covers `/api` too: readings have no trailing slash to tell it from `/api/`.
    if (segment === "*" && index === segments.length - 1) return "(?:/.*)?";
    return `/${segment.split("*").map(decodeSegment).map(escaped).join(".*")}`;
  });
  const star = segments.findIndex((segment) => segment.includes("*"));
  return {
    prefix: segments
      .slice(0, star < 0 ? undefined : star)
      .map((segment) => (segment === ANY_SEGMENT ? segment : decodeSegment(segment))),
    params: written.filter((segment) => segment.startsWith(":")).map((segment) => segment.slice(1)),
    expression: new RegExp(`^${sources.join("") || "/"}$`, "s"),
  };
}

/** What a `:name` segment holds, in each reading of a path that a pattern fits. */
export const paramValues = (
  patterns: readonly PathPattern[],
  name: string,
  paths: readonly string[],
): string[] =>
  paths.flatMap((path) =>
    patterns.flatMap(({ expression, params }) => expression.exec(path)?.[params.indexOf(name) + 1] ?? []),
  );

/** How the expression of a pattern like `*.css` begins. */
const ANY_START = String.raw`^\/.*`;

/** One expression for several patterns. Those like `*.css` share one pass over the path, since lists of them are long. */
export function anyOf(patterns: readonly PathPattern[]): RegExp {
  const sources = patterns.map(({ expression }) => expression.source);
  const endings = sources
    .filter((source) => source.startsWith(ANY_START))
    .map((source) => source.slice(ANY_START.length));
  const choices = sources.filter((source) => !source.startsWith(ANY_START));
  if (endings.length > 0) choices.push(`${ANY_START}(?:${endings.join("|")})`);
  return new RegExp(choices.join("|"), "s");
}
