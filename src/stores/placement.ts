import { CONTINENTS, continentOf } from "./continents.ts";
import { quickHash, toFraction } from "./hash.ts";
import { addressIn, GLOBAL_KEY, parseSubject } from "./subject.ts";

// Stored counters are found by the names that this file gives to objects, so those names can never change.
//
//   jurisdiction/region/#keys            a home: where a group of keys starts out
//   jurisdiction/region/#keys.3of8       one of the eight children of a home that has split
//   jurisdiction/any/subject             the object of one key, under dedicated placement
//   jurisdiction/region/3                a legacy shard, where the first release kept keys

export const REGIONS = ["wnam", "enam", "sam", "weur", "eeur", "apac", "oc", "afr", "me"] as const;
export type Region = (typeof REGIONS)[number];

export const JURISDICTIONS = ["eu", "us", "fedramp", "fedramp-high"] as const;
export type Jurisdiction = (typeof JURISDICTIONS)[number];

/** How many shards the first release had, where the rules gave no count. */
export const DEFAULT_LEGACY_SHARDS = 4;

export interface Placement {
  readonly kind: "shared" | "regional" | "dedicated";
  /** Says where a key is for as long as it has not left the legacy shards. */
  readonly shards?: number;
  readonly region?: Region;
  readonly jurisdiction?: Jurisdiction;
}

/** With no jurisdiction or region to keep to, an address is counted on its own continent. */
const ANYWHERE = "any/any";

const addressHome = (continent: string): string => `any/${continent}/#addresses`;

/** The `jurisdiction/region` that a subject belongs to. */
const zoneOf = (subject: string, { kind, region, jurisdiction }: Placement): string =>
  `${jurisdiction ?? "any"}/${(kind === "regional" ? parseSubject(subject).region : region) ?? "any"}`;

const zoneOfObject = (name: string): string => name.split("/", 2).join("/");

function homeIn(zone: string, subject: string): string {
  const { namespace, key } = subject.startsWith("ip:")
    ? { namespace: undefined, key: subject }
    : parseSubject(subject);
  const address = addressIn(key);
  if (address !== undefined && zone === ANYWHERE) return addressHome(continentOf(address));
  // A site-wide key is busy by nature and cannot be split, so it shares its object with no other.
  return `${zone}/${key === GLOBAL_KEY && !namespace ? "#global" : "#keys"}`;
}

/** The object at which the search for a subject begins. It depends on nothing that a caller might not know. */
export function homeOf(subject: string, placement: Placement): string {
  const zone = zoneOf(subject, placement);
  return placement.kind === "dedicated" ? `${zone}/${subject}` : homeIn(zone, subject);
}

export type Role = "home" | "child" | "legacy" | "dedicated";

export function roleOf(name: string): Role {
  if (name.includes("/#")) return name.includes(".") ? "child" : "home";
  return /^[^/]+\/[^/]+\/\d+$/.test(name) ? "legacy" : "dedicated";
}

/** Where an object of this name is to be created. */
export function locationOf(name: string): Pick<Placement, "region" | "jurisdiction"> {
  const [jurisdiction, region] = name.split("/", 2);
  return {
    jurisdiction: JURISDICTIONS.find((known) => known === jurisdiction),
    region: REGIONS.find((known) => known === region),
  };
}

const childAt = (parent: string, index: number, fanout: number): string => `${parent}.${index}of${fanout}`;

export const childrenOf = (parent: string, fanout: number): string[] =>
  Array.from({ length: fanout }, (_, index) => childAt(parent, index, fanout));

/** The hash is salted with the parent's name, so that the keys of one child spread evenly when it splits too. */
export const childFor = (subject: string, parent: string, fanout: number): string =>
  childAt(parent, Math.ceil(toFraction(quickHash(subject, quickHash(parent))) * fanout) - 1, fanout);

export const parentOf = (child: string): string => child.slice(0, child.lastIndexOf("."));

/** How many objects its home would have if they had all split as far as this one. */
export const countPeers = (name: string): number =>
  name
    .split(".")
    .slice(1)
    .reduce((count, step) => count * Number(step.split("of")[1]), 1);

/** Where the first release kept a subject: by jump consistent hashing, over the rule's `shards`. */
export function legacyShardOf(subject: string, placement: Placement): string {
  let seed = quickHash(subject);
  let index = 0;
  for (let next = 0; next < (placement.shards ?? DEFAULT_LEGACY_SHARDS); seed = (seed + 0x9e3779b9) | 0) {
    index = next;
    next = Math.floor((index + 1) / toFraction(seed));
  }
  return `${zoneOf(subject, placement)}/${index}`;
}

/** One of the legacy shards whose keys a home takes over. */
export const legacyShardFor = (home: string, index: number): string =>
  `${home.endsWith("#addresses") ? ANYWHERE : zoneOfObject(home)}/${index}`;

/** The home of a subject that a legacy shard holds. */
export const homeAfter = (legacyShard: string, subject: string): string =>
  homeIn(zoneOfObject(legacyShard), subject);

export function homesAfter(legacyShard: string): string[] {
  const zone = zoneOfObject(legacyShard);
  return [`${zone}/#keys`, `${zone}/#global`, ...(zone === ANYWHERE ? CONTINENTS.map(addressHome) : [])];
}
