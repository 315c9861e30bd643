import { seededRandom } from "../random.ts";
import { requestsIn, type Step, type Visit } from "./visits.ts";

const VISITS = 2_000;
const SCRIPT_SHARE = 0.005;

const get = (afterMs: number): Step => ({ afterMs: Math.round(afterMs), method: "GET", path: "/" });

const exponential = (mean: number, random: () => number): number => -mean * Math.log(1 - random());

/** A few pages, about a minute apart. Each brings a few more requests in the seconds after it. */
function browse(random: () => number): Visit {
  const steps: Step[] = [];
  let atMs = 0;
  do {
    steps.push(get(atMs));
    while (random() < 0.7) {
      atMs += exponential(700, random);
      steps.push(get(atMs));
    }
    atMs += exponential(60_000, random);
  } while (random() < 0.6);
  return steps;
}

function poll(requests: number, perMinute: number, random: () => number): Visit {
  let atMs = 0;
  return Array.from({ length: requests }, () => {
    const step = get(atMs);
    atMs += exponential(60_000 / perMinute, random);
    return step;
  });
}

/** Made-up traffic for a run with no log: browsers, and a few scripts of which some pass 120 a minute. */
export function generatedVisits(seed: number): Visit[] {
  const random = seededRandom(seed);
  return Array.from({ length: VISITS }, (_, index) =>
    index < VISITS * SCRIPT_SHARE ? poll(200, 20 + 160 * random(), random) : browse(random),
  );
}

/** Adds a quarter more requests, from clients that send 1.5 to 10 times 120 a minute. */
export function withGreedyClients(visits: readonly Visit[], seed: number): Visit[] {
  const random = seededRandom(seed);
  const requestsEach = 400;
  const length = Math.ceil(requestsIn(visits) / 4 / requestsEach);
  return [
    ...visits,
    ...Array.from({ length }, () => poll(requestsEach, 180 + 1_020 * random() ** 2, random)),
  ];
}
