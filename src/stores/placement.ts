import { quickHash } from "./hash.ts";
import { parseSubject } from "./subject.ts";

/** Four objects at 500 calls a second carry 1,500 with room for uneven keys. More would thin the batches. */
export const DEFAULT_SHARDS = 4;

export const REGIONS = ["wnam", "enam", "sam", "weur", "eeur", "apac", "oc", "afr", "me"] as const;
export type Region = (typeof REGIONS)[number];

export const JURISDICTIONS = ["eu", "us", "fedramp", "fedramp-high"] as const;
export type Jurisdiction = (typeof JURISDICTIONS)[number];

export interface Placement {
  readonly kind: "shared" | "regional" | "dedicated";
  readonly shards: number;
  readonly region?: Region;
  readonly jurisdiction?: Jurisdiction;
}

/** The name of the object that holds a subject, as `jurisdiction/region/shard`. Stored counters are found by it. */
export function shardOf(subject: string, { kind, shards, region, jurisdiction }: Placement): string {
  const where = kind === "regional" ? parseSubject(subject).region : (region ?? "any");
  return `${jurisdiction ?? "any"}/${where}/${kind === "dedicated" ? subject : shardIndex(subject, shards)}`;
}

/** Where an object of this name is to be created. */
export function locationOf(shard: string): Pick<Placement, "region" | "jurisdiction"> {
  const [jurisdiction, region] = shard.split("/", 2);
  return {
    jurisdiction: JURISDICTIONS.find((known) => known === jurisdiction),
    region: REGIONS.find((known) => known === region),
  };
}

/** Scrambles a 32-bit integer into a fraction in (0, 1]. */
function toFraction(seed: number): number {
  let value = Math.imul(seed ^ (seed >>> 16), 0x85ebca6b);
  value = Math.imul(value ^ (value >>> 13), 0xc2b2ae35);
  return (((value ^ (value >>> 16)) >>> 0) + 1) / 2 ** 32;
}

/** Jump consistent hashing: when `shards` grows, a subject either stays or moves to a new shard. */
export function shardIndex(subject: string, shards: number): number {
  let seed = quickHash(subject);
  let index = 0;
  for (let next = 0; next < shards; seed = (seed + 0x9e3779b9) | 0) {
    index = next;
    next = Math.floor((index + 1) / toFraction(seed));
  }
  return index;
}
