import { seededRandom } from "../random.ts";
import { START_MS } from "../simulation/clock.ts";
import { simulate } from "../simulation/simulate.ts";
import { originWith } from "./origin.ts";

/** How long an origin works on a request that it begins at `second` of the run. */
export type Mix = (second: number) => number;

const about = (ms: number): number => ms * (0.8 + Math.random() * 0.4);
const exponential = (): number => -Math.log(1 - Math.random());
const normal = (): number => Math.sqrt(2 * exponential()) * Math.cos(2 * Math.PI * Math.random());

export const twoKinds =
  (quickMs: number, slowShare: number, slowMs: number, fromSecond = 0): Mix =>
  (second) =>
    about(second >= fromSecond && Math.random() < slowShare ? slowMs : quickMs);

export const MIXES = {
  "5 ms, 5% take 2 s": twoKinds(5, 0.05, 2_000),
  "50 ms, 0.5% take 30 s": twoKinds(50, 0.005, 30_000),
  "20 ms, 20% take 1 s": twoKinds(20, 0.2, 1_000),
  "5 ms, 50% take 2 s": twoKinds(5, 0.5, 2_000),
  "5 ms, 90% take 500 ms": twoKinds(5, 0.9, 500),
  "lognormal, median 50 ms, σ 1.5": () => 50 * Math.exp(1.5 * normal()),
  "Pareto from 20 ms, α 1.2": () => 20 * Math.exp(exponential() / 1.2),
} satisfies Record<string, Mix>;

/** These change at 15 s, so an origin has no one capacity for them. */
export const CHANGING_MIXES = {
  "50 ms, later 0.5% take 30 s": twoKinds(50, 0.005, 30_000, 15),
  "50 ms, later 20% take 30 s": twoKinds(50, 0.2, 30_000, 15),
} satisfies Record<string, Mix>;

export interface Traffic {
  readonly isolates: number;
  readonly requestsPerSecond: number | ((second: number) => number);
  readonly seconds: number;
  readonly seed?: number;
}

/** The share shed over a whole run, before an origin that works on every request at once. */
export async function shedPercentOf(rules: readonly object[], mix: Mix, traffic: Traffic): Promise<number> {
  const serve = originWith({
    workers: () => Number.POSITIVE_INFINITY,
    serviceMs: () => mix((Date.now() - START_MS) / 1_000),
  });
  const { requests } = await simulate({ rules, roundTripMs: 20, origin: serve, ...traffic });
  return (100 * requests.filter(({ admitted }) => !admitted).length) / requests.length;
}

const CAPACITY_PER_SECOND = 400;

export interface Overload {
  /** The share of the workers' time that was used. Answers a second would vary with the luck of the mix. */
  readonly busyPercent: number;
  readonly queueP99Ms: number;
  readonly shedAfterPercent: number;
}

/**
 * Offers 70% of the origin's capacity for 20 s, six times it for 50 s, and 50% for 30 s. The overload is
 * judged on its last 25 s, and what is shed after it on the last 10 s.
 */
export async function overloadOf(
  rules: readonly object[],
  mix: Mix,
  isolates: number,
  seed = 1,
): Promise<Overload> {
  const random = Math.random;
  Math.random = seededRandom(seed);
  const meanMs = Array.from({ length: 100_000 }, () => mix(0)).reduce((sum, ms) => sum + ms) / 100_000;
  Math.random = random;
  const workers = Math.round((CAPACITY_PER_SECOND * meanMs) / 1_000);
  const [fromMs, toMs] = [45_000, 70_000];
  const arrivalsMs: number[] = [];
  const waitsMs: number[] = [];
  let busyMs = 0;
  const serve = originWith({
    workers: () => workers,
    serviceMs() {
      const nowMs = Date.now() - START_MS;
      const waitMs = nowMs - (arrivalsMs.shift() ?? nowMs);
      const workMs = mix(nowMs / 1_000);
      if (nowMs >= fromMs && nowMs < toMs) waitsMs.push(waitMs);
      busyMs += Math.max(0, Math.min(toMs, nowMs + workMs) - Math.max(fromMs, nowMs));
      return workMs;
    },
  });
  const { requests } = await simulate({
    rules,
    isolates,
    seed,
    seconds: 100,
    roundTripMs: 20,
    requestsPerSecond: (second) => CAPACITY_PER_SECOND * (second < 20 ? 0.7 : second < 70 ? 6 : 0.5),
    origin() {
      arrivalsMs.push(Date.now() - START_MS);
      return serve();
    },
  });
  const after = requests.filter(({ atMs }) => atMs >= 90_000);
  return {
    busyPercent: Math.round((100 * busyMs) / (workers * (toMs - fromMs))),
    queueP99Ms: waitsMs.sort((a, b) => a - b)[Math.floor(waitsMs.length * 0.99)] ?? 0,
    shedAfterPercent:
      Math.round((1_000 * after.filter(({ admitted }) => !admitted).length) / after.length) / 10,
  };
}
