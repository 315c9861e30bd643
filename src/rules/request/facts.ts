import { canonicalName, valuesNamed } from "./fields.ts";
import type { Identity, Visit } from "./visit.ts";

export const PLAIN_FACTS = ["ip", "path", "host", "country", "asn", "account", "plan"] as const;
export const NAMED_FACTS = ["header", "cookie", "query", "param", "body", "jwt"] as const;

/** Something about a request that a rule can match on or count by. */
export interface Fact {
  readonly kind: (typeof PLAIN_FACTS)[number] | (typeof NAMED_FACTS)[number];
  readonly name: string;
}

export function factOf(kind: Fact["kind"], name = ""): Fact {
  if (kind === "header") return { kind, name: name.toLowerCase() };
  return { kind, name: kind === "jwt" || kind === "param" ? name : canonicalName(name) };
}

export const needsIdentity = ({ kind }: { kind: string }): boolean =>
  kind === "account" || kind === "plan" || kind === "jwt";

const present = (value: unknown): string[] =>
  [value].flat().flatMap((each) => (["string", "number", "boolean"].includes(typeof each) ? `${each}` : []));

/** A claim whose own name has dots, as URLs do, comes before a nested one. */
export const claimAt = (claims: Identity["claims"], name: string): unknown =>
  claims?.[name] ??
  name.split(".").reduce<unknown>((value, step) => (value as Identity["claims"])?.[step], claims);

/** The lines of a header as they arrived. Some servers read `x_api_key` as `x-api-key`. */
function headerValues({ request: { headers } }: Visit, name: string): string[] {
  const twin = name.includes("-") ? name.replaceAll("-", "_") : name.replaceAll("_", "-");
  return [headers.get(name), twin === name ? null : headers.get(twin)].filter((value) => value !== null);
}

/** Every value that an origin might take the fact to have. Those of `ip` and `param` are found elsewhere. */
export function valuesOf({ kind, name }: Fact, visit: Visit): readonly string[] {
  switch (kind) {
    case "header":
      return headerValues(visit, name);
    case "cookie":
      return valuesNamed(visit.cookies, name);
    case "query":
      return valuesNamed(visit.query, name);
    case "body":
      // Many frameworks merge the query into the form.
      return [...valuesNamed(visit.body, name), ...valuesNamed(visit.query, name)];
    case "jwt":
      return present(claimAt(visit.identity.claims, name));
    case "account":
    case "plan":
      return present(visit.identity[kind]);
    case "country":
    case "asn":
      return present(visit.geography[kind]);
    case "host":
      return [visit.host];
    case "path":
      return visit.paths;
    default:
      return [];
  }
}

/** A repeated header arrives joined by commas. An origin takes the first or the last, so both count. */
export function keyValuesOf(fact: Fact, visit: Visit): readonly string[] {
  const values = valuesOf(fact, visit);
  if (fact.kind !== "header" || fact.name === "user-agent") return values;
  // Other schemes, such as Digest and OAuth, have commas of their own.
  const between = fact.name === "authorization" ? /,(?= ?(?:bearer|basic) )/i : ",";
  return values.flatMap((value) => {
    const pieces = value.split(between).filter((piece) => piece.trim());
    return pieces.length > 1 ? [pieces[0] as string, pieces.at(-1) as string] : pieces;
  });
}

/** One spelling for values that an origin takes for the same. */
export function canonicalValue(
  { kind, name }: { kind: string; name: string },
  value: string,
  ignoreCase = false,
): string {
  let text = value.trim();
  if (kind === "header" && name === "authorization") {
    // Origins take the word after the scheme and ignore the rest. A bearer token is keyed bare.
    const [, scheme, token] = /^(bearer|basic|token)\s+([^\s,]+)/i.exec(text) ?? [];
    if (scheme && token)
      text = scheme.toLowerCase() === "bearer" ? token : `${scheme.toLowerCase()} ${token}`;
  }
  if (kind === "param") {
    // Rails reads 7, 007 and 7.json as one id, whatever the suffix. In other text a dot may be part of the name.
    const digits = /^(\d+)(?:\.[^.]+)?$/.exec(text)?.[1];
    text = digits ? digits.replace(/^0+(?=\d)/, "") : text.toLowerCase();
  }
  if (kind === "country") text = text.toUpperCase();
  return ignoreCase ? text.normalize("NFKC").toLowerCase() : text;
}

/** The distinct credentials at one place in a request, without a `Bearer` before them. */
export function credentialsAt(fact: Fact, visit: Visit): string[] {
  const values = keyValuesOf(fact, visit).map((value) =>
    canonicalValue(fact, value.trim().replace(/^bearer\s+([^\s,]+).*/i, "$1")),
  );
  return [...new Set(values)].filter(Boolean);
}
