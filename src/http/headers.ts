import type { Fields } from "../runtime/limit-fields.ts";

const SHARED_CACHE = /(?:^|,)\s*(?:public|s-maxage)\s*(?:[,=]|$)/i;

/** A policy's name and its parameters, as from draft 8 on: `"api";r=17;t=9`. */
const ITEM = String.raw`(?:"(?:[^"\\]|\\.)*"|[a-z][\w.-]*)(?:; *[a-z][\w.-]*(?:=(?:"[^"]*"|[^\s",;]+))?)+`;
const NAMED_LIST = new RegExp(`^${ITEM}(?:\\s*,\\s*${ITEM})*$`, "i");

/** The origin's value, unless it has no number in it and so states no limit. */
function statedIn(headers: Headers, name: string): string {
  const value = headers.get(name);
  return value && /\d/.test(value) ? value : "";
}

/** Extends the origin's lists. Where it states a limit in another syntax, ours would corrupt or hide it. */
function addLists(headers: Headers, fields: Fields): void {
  const balances = statedIn(headers, "ratelimit");
  const policies = statedIn(headers, "ratelimit-policy");
  if (balances ? !NAMED_LIST.test(balances) : headers.has("ratelimit-remaining")) return;
  if (policies && !NAMED_LIST.test(policies)) return;
  headers.set("RateLimit-Policy", `${policies && `${policies}, `}${fields["RateLimit-Policy"]}`);
  headers.set("RateLimit", `${balances && `${balances}, `}${fields.RateLimit}`);
}

/** Adds limit fields to an admitted request's response. Throws if its headers are immutable. */
export function addFields(headers: Headers, fields: Fields, crossOrigin: boolean): void {
  // A shared cache would show one client's balance to others.
  if (SHARED_CACHE.test(headers.get("cache-control") ?? "")) return;
  // Where the origin reports a limit of its own, the tighter balance stands.
  const theirs = headers.get("x-ratelimit-remaining");
  const keepTheirs = theirs !== null && Number(theirs) <= Number(fields["X-RateLimit-Remaining"]);
  for (const name in fields) {
    if (!keepTheirs && !name.startsWith("RateLimit")) headers.set(name, fields[name] as string);
  }
  if (fields.RateLimit) addLists(headers, fields);
  if (crossOrigin && headers.has("access-control-allow-origin")) {
    headers.append("Access-Control-Expose-Headers", Object.keys(fields).join(", "));
  }
}
