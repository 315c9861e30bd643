// Prints the tables of src/stores/continents.ts, and the share of addresses that continentOf gets right.
// The argument is the folder of the npm package @ip-location-db/geo-whois-asn-country. Version
// 2.3.2026061719 gives the tables in use. A later one is good only for measuring, since they are frozen.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CONTINENTS, type Continent, continentOf } from "../src/stores/continents.ts";

/** The Middle East goes with Europe, where most of its traffic is routed. Any other country is `enam`. */
const COUNTRIES: Partial<Record<Continent, string>> = {
  weur: `AD AE AL AM AT AX AZ BA BE BG BH BY CH CY CZ DE DK EE ES FI FO FR GB GE GG GI GR HR HU IE IL IM IQ IR
    IS IT JE JO KW KZ LB LI LT LU LV MC MD ME MK MT NL NO OM PL PS PT QA RO RS RU SA SE SI SJ SK SM SY TR UA
    VA XK YE`,
  apac: "AF BD BN BT CN HK ID IN IO JP KG KH KP KR LA LK MM MN MO MV MY NP PH PK SG TH TJ TL TM TW UZ VN",
  sam: "AR BO BR CL CO EC FK GF GS GY PE PY SR UY VE",
  oc: "AQ AS AU CC CK CX FJ FM GU HM KI MH MP NC NF NR NU NZ PF PG PN PW SB TK TO TV VU WF WS",
  afr: `AO BF BI BJ BV BW CD CF CG CI CM CV DJ DZ EG EH ER ET GA GH GM GN GQ GW KE KM LR LS LY MA MG ML MR MU
    MW MZ NA NE NG RE RW SC SD SH SL SN SO SS ST SZ TD TF TG TN TZ UG YT ZA ZM ZW`,
};

/** The addresses from `first` to just before `end`. */
interface Range {
  readonly first: bigint;
  readonly end: bigint;
  readonly continent: Continent;
}

function readRanges(folder: string, family: string): Range[] {
  const text = readFileSync(join(folder, `geo-whois-asn-country-${family}-num.csv`), "utf8");
  return Array.from(text.matchAll(/(\d+),(\d+),(\w\w)/g), ([, first = "", last = "", country = ""]) => ({
    first: BigInt(first),
    end: BigInt(last) + 1n,
    continent: CONTINENTS.find((name) => COUNTRIES[name]?.includes(country)) ?? "enam",
  }));
}

/** Cuts ranges at the edges of prefixes that leave `hostBits`. */
function* pieces(ranges: readonly Range[], hostBits: bigint) {
  for (const { first, end, continent } of ranges) {
    for (let start = first; start < end; ) {
      const edge = ((start >> hostBits) + 1n) << hostBits;
      const stop = edge < end ? edge : end;
      yield { start, prefix: Number(start >> hostBits), size: Number(stop - start), continent };
      start = stop;
    }
  }
}

/** Gives each prefix the continent that holds most of it, or `enam` if none holds `leastSize` addresses. */
function majorities(ranges: readonly Range[], hostBits: bigint, leastSize: number) {
  const sizes = new Map<string, number>();
  for (const { prefix, size, continent } of pieces(ranges, hostBits)) {
    sizes.set(`${prefix} ${continent}`, (sizes.get(`${prefix} ${continent}`) ?? 0) + size);
  }
  return (prefix: number): Continent => {
    const held = CONTINENTS.map((continent) => sizes.get(`${prefix} ${continent}`) ?? 0);
    return Math.max(...held) < leastSize ? "enam" : (CONTINENTS[held.indexOf(Math.max(...held))] ?? "enam");
  };
}

function runsOf(length: number, continentAt: (index: number) => Continent): string {
  const letters = Array.from({ length }, (_, index) => "abcdef"[CONTINENTS.indexOf(continentAt(index))]);
  return letters.join("").replace(/(.)\1+/g, (run, letter) => letter + run.length);
}

function shareRight(ranges: readonly Range[], hostBits: bigint, spell: (address: bigint) => string): string {
  const all = [...pieces(ranges, hostBits)];
  const percentOf = (some: typeof all): string => {
    const total = some.reduce((sum, { size }) => sum + size, 0);
    const right = some.filter(({ start, continent }) => continentOf(spell(start)) === continent);
    return `${((100 * right.reduce((sum, { size }) => sum + size, 0)) / total).toFixed(1)}%`;
  };
  const parts = CONTINENTS.map((name) => `${name} ${percentOf(all.filter((p) => p.continent === name))}`);
  return `${percentOf(all)} (${parts.join(", ")})`;
}

const folder = process.argv[2];
if (!folder) throw new Error("Give the folder of @ip-location-db/geo-whois-asn-country.");
const [ipv4, ipv6] = [readRanges(folder, "ipv4"), readRanges(folder, "ipv6")];

// The data has stray small ranges in private and unassigned space. A real block has more than these sizes.
const LEAST_IPV4_SIZE = 2 ** 16;
const LEAST_IPV6_SIZE = 2 ** 97;
const ipv4By12 = majorities(ipv4, 20n, LEAST_IPV4_SIZE);
/** The data gives a country to 172.16.0.0/12, although it is private. */
const PRIVATE_IPV4_PREFIX = (172 << 4) + 1;
const by12 = majorities(ipv6, 116n, LEAST_IPV6_SIZE);
const by16 = majorities(ipv6, 112n, LEAST_IPV6_SIZE);
const by23 = majorities(ipv6, 105n, LEAST_IPV6_SIZE);
// A registry holds a whole /12, except in 2000::/12. Mexico has 2806::/16 within Latin America's.
const byGroup = (group: number): Continent =>
  group < 0x2010 || group === 0x2806 ? by16(group) : by12(group >> 4);

function in2001(secondGroup: number): Continent {
  // The first /23 is the IETF's, for special purposes.
  if (secondGroup === 0) return "enam";
  const continent = by23((0x2001 << 7) + (secondGroup >> 9));
  // The data lists APNIC's spare space under Australia. Only 2001:8000::/19 is mostly in use there.
  return continent === "oc" && secondGroup >> 13 !== 0x8000 >> 13 ? "apac" : continent;
}

const spellIpv4 = (address: bigint): string => [24n, 16n, 8n, 0n].map((n) => (address >> n) & 255n).join(".");
const spellIpv6 = (address: bigint): string =>
  `${[112n, 96n].map((n) => ((address >> n) & 0xffffn).toString(16)).join(":")}::/32`;

console.log(
  `IPV4_RUNS ${runsOf(4096, (prefix) => (prefix === PRIVATE_IPV4_PREFIX ? "enam" : ipv4By12(prefix)))}`,
);
console.log(`IPV6_RUNS ${runsOf(4096, (index) => byGroup(0x2000 + index))}`);
console.log(`IPV6_2001_RUNS ${runsOf(128, (index) => in2001(index << 9))}`);
console.log(`Right for IPv4: ${shareRight(ipv4, 16n, spellIpv4)}`);
console.log(`Right for IPv6: ${shareRight(ipv6, 105n, spellIpv6)}`);
