// Stored counters are found by these tables, so they can never change. A wrong continent costs only latency.
//
// scripts/derive-continents.ts made them from @ip-location-db/geo-whois-asn-country 2.3.2026061719, by
// giving each prefix the continent that holds most of it.

/*! Address tables derived from data of the Number Resource Organization (https://www.nro.net), CC BY 4.0. */

/** Durable Object location hints, one for each part of the world. */
export const CONTINENTS = ["enam", "weur", "apac", "sam", "oc", "afr"] as const;
export type Continent = (typeof CONTINENTS)[number];

// In a table, the letters a to f stand for the continents in order, and a number repeats the letter before it.

/** Each /12 of IPv4. */
const IPV4_RUNS =
  "a16c7e3c6b16a2caba2ba18bceb2ab16a40c4aca10b3a55b2a3ca4cacac16a36ba19ca2cba20ba2ba7cba66b16a16c16a48b" +
  "16a37ca9ba4ca11c16b16a16c16a16f16c32a16ba4bfcb2d2f2dfb16a4bac2a18b3ab2c11ec4a16b5ab5a2baba3bca8ba2b1" +
  "6a4ba10ca32b5abab8c6ec3ec35ec17b16a11ba173ba38b30ab5ab145ab12ab108a80c10e2c4f16c16a16f16c16a2b2a20ba" +
  "7b16c161ec7ec19ec5ec2ec36ec36a20ba22ba9ba2b2a4b2a10ba9ba11c16a5b2a2ba3ba9ba6b2a19ba9ba8ba5bab4a4b2ab" +
  "2ac2a9c2a7b7aba6ba40ea7b16a6ba4ba9ba3ba4ba28b5c6a10b6a5ba2b2a5bfa3da4da6bc9f16a14fa4ba6f6cbcacbc2a2b" +
  "a7ba7bac2a11ba6c2ab2a2fa2fc2a2ca3b3a27cacb3ac2bafca2b3a5ba7fa2fa62ba10ca18cbc2ac3a5c3a8b2a38c2ec13b1" +
  "6d14a2b16d16c16d16c32a16b16d24a8b16d8a8d29ad2a7ba8b48f32a32d4ad17a5dad3c16e4c12a96c32b32a48b16c96a51" +
  "2";

/** Each /16 from 2000:: to 2fff::, where all the registries' blocks lie. */
const IPV6_RUNS = "aeaba1020c32a992d6ad9a496b32a480f16a1008";

/** Each /23 of 2001::/16, which the registries share. */
const IPV6_2001_RUNS = "acab3c2a2b2ab2ab17fcbab2ab4a20e16c16a32";

/** Private, link-local and documentation ranges that are too small for the tables to tell apart. */
const RESERVED = /^(?:192\.168\.|169\.254\.|198\.51\.100\.|203\.0\.113\.|2001:db8:)/;

const IPV4_START = /^(\d{1,3})\.(\d{1,3})\./;
const IPV6_START = /^2([\da-f]{3}):([\da-f]{0,4})/;

const expand = (runs: string): string =>
  runs.replace(/(\D)(\d+)/g, (_, letter: string, count: string) => letter.repeat(Number(count)));

/** One letter for each prefix. They are built at first use, to keep start-up short. */
let tables: { ipv4: string; ipv6: string; ipv6In2001: string } | undefined;

function letterOf(client: string): string | undefined {
  tables ??= { ipv4: expand(IPV4_RUNS), ipv6: expand(IPV6_RUNS), ipv6In2001: expand(IPV6_2001_RUNS) };
  const octets = IPV4_START.exec(client);
  if (octets) return tables.ipv4[(Number(octets[1]) << 4) + (Number(octets[2]) >> 4)];
  const groups = IPV6_START.exec(client);
  if (!groups) return undefined;
  if (groups[1] === "001") return tables.ipv6In2001[Number(`0x0${groups[2]}`) >> 9];
  return tables.ipv6[Number(`0x${groups[1]}`)];
}

/**
 * Where a client probably is, given as subjects spell it: `192.0.2.1` or `2001:db8:1:200::/56`. Private and
 * unassigned ranges, and text that is no address, give `enam`.
 */
export function continentOf(client: string): Continent {
  const letter = RESERVED.test(client) ? undefined : letterOf(client);
  return CONTINENTS["abcdef".indexOf(letter ?? "a")] as Continent;
}
