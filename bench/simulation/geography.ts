/** The share of visitors on each continent. Like the round trips below, these are assumptions. */
export const VISITOR_SHARES = { enam: 0.35, weur: 0.3, apac: 0.25, sam: 0.05, oc: 0.03, afr: 0.02 };

export type Continent = keyof typeof VISITOR_SHARES;

export const CONTINENTS = Object.keys(VISITOR_SHARES) as Continent[];

export function roundTripBetweenMs(from: Continent, to: Continent): number {
  if (from === to) return 30;
  return (from === "enam" && to === "weur") || (from === "weur" && to === "enam") ? 90 : 180;
}

/** One leg of a round trip, which varies by half either way. */
export const oneWayMs = (roundTripMs: number): number => roundTripMs * (0.25 + Math.random() / 2);

/** Maps a fraction in [0, 1) to a continent, so that even fractions give each its share. */
export function continentAt(fraction: number): Continent {
  let sum = 0;
  for (const continent of CONTINENTS) {
    sum += VISITOR_SHARES[continent];
    if (fraction < sum) return continent;
  }
  return "afr";
}

/** Isolates are spread over the continents as visitors are. */
export const continentOfIsolate = (index: number, isolates: number): Continent =>
  continentAt((index + 0.5) / isolates);

export const isolatesByContinent = (isolates: number): Map<Continent, number[]> =>
  Map.groupBy(Array(isolates).keys(), (index) => continentOfIsolate(index, isolates));

const OTHER_HINTS: Record<string, Continent> = {
  wnam: "enam",
  eeur: "weur",
  me: "apac",
  "apac-ne": "apac",
  "apac-se": "apac",
};

export function continentOfHint(locationHint: string): Continent {
  const continent = CONTINENTS.find((known) => known === locationHint) ?? OTHER_HINTS[locationHint];
  if (!continent) throw new TypeError(`"${locationHint}" is not a location hint.`);
  return continent;
}
