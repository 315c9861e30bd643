import type { Fields } from "../runtime/limit-fields.ts";

const SHARED_CACHE = /(?:^|,)\s*(?:public|s-maxage)\s*(?:[,=]|$)/i;

/** Adds limit fields to an admitted request's response. Throws if its headers are immutable. */
export function addFields(headers: Headers, fields: Fields, crossOrigin: boolean): void {
  // A shared cache would show one client's balance to others.
  if (SHARED_CACHE.test(headers.get("cache-control") ?? "")) return;
  // Where the origin reports a limit of its own, lists are extended and the tighter balance stands.
  const theirs = headers.get("x-ratelimit-remaining");
  const keepTheirs = theirs !== null && Number(theirs) <= Number(fields["X-RateLimit-Remaining"]);
  for (const name in fields) {
    if (name.startsWith("RateLimit")) headers.append(name, fields[name] as string);
    else if (!keepTheirs) headers.set(name, fields[name] as string);
  }
  if (crossOrigin && headers.has("access-control-allow-origin")) {
    headers.append("Access-Control-Expose-Headers", Object.keys(fields).join(", "));
  }
}
