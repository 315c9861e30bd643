import type { Bindings } from "../runtime/options.ts";
import { parseOriginUrl } from "./origin-url.ts";

/** Where admitted requests go. */
export interface Origin {
  readonly fetcher: Pick<Fetcher, "fetch">;
  /** The URL to fetch for a request. Nothing in the request's path or query can change its host. */
  locate(url: URL): string;
}

export const FETCHES_ITSELF =
  "This gateway would fetch itself. Set ORIGIN_URL to the origin's own address, bind ORIGIN to a Worker, " +
  "or deploy the gateway on a route in front of the origin.";

/** Addresses that cannot be a route, so that there is no zone origin behind them. */
const NEVER_A_ROUTE = /(?:^|\.)(?:localhost|workers\.dev)\.?$|^[\d.]+$|^\[/;

const network = { fetch: (input: RequestInfo | URL, init?: RequestInit) => fetch(input, init) };

export function originFrom({ ORIGIN, ORIGIN_URL }: Bindings): Origin {
  if (ORIGIN) {
    if (typeof ORIGIN !== "object")
      throw new Error("ORIGIN must be a service binding. For a URL, set ORIGIN_URL.");
    return { fetcher: ORIGIN, locate: (url) => url.href };
  }
  if (ORIGIN_URL) {
    const base = parseOriginUrl(ORIGIN_URL).href.replace(/\/+$/, "");
    // Joined as text: resolved as a reference, a path that starts with two slashes would name a host.
    return {
      fetcher: network,
      locate: (url) => base + url.href.slice(url.href.indexOf("/", "https://".length)),
    };
  }
  return {
    fetcher: network,
    locate(url) {
      if (NEVER_A_ROUTE.test(url.hostname)) throw new Error(FETCHES_ITSELF);
      return url.href;
    },
  };
}
