import { commandDollars, objectBill } from "../bill.ts";
import { elapsedMs, sleep } from "../simulation/clock.ts";
import { PRODUCTION } from "../simulation/platform.ts";
import { SHIPPED_RULES } from "../simulation/site-rules.ts";
import { type Usage, usageBetween } from "../simulation/usage.ts";
import { inWorld } from "../simulation/world.ts";
import { injectFaults } from "./faults.ts";
import { limitsOn } from "./limits.ts";
import type { Decision } from "./oracle.ts";
import type { Arrival } from "./overlay.ts";
import type { System, Verdict } from "./system.ts";
import type { Entrant } from "./systems.ts";

/** Longer than any request waits for a store. */
const LAST_ANSWERS_MS = 6_000;

export interface RunOptions {
  readonly perSecond: number;
  readonly isolates: number;
  readonly warmUpMs: number;
  /** Of the whole run, with its warm-up. */
  readonly durationMs: number;
  readonly seed: number;
  readonly faults?: boolean;
}

export interface Answered extends Decision, Verdict {
  readonly client: Arrival["client"];
  /** It was sent after the warm-up. */
  readonly isMeasured: boolean;
}

export interface Run {
  /** In the order of their answers. */
  readonly answers: readonly Answered[];
  /** These three leave the warm-up out. */
  readonly usage: Usage;
  readonly commands: number;
  readonly dollars: number;
  readonly stops: number;
}

/** Traffic flows before and throughout the measured time, so that holds its share of sweeps and drains. */
async function meter(
  system: System,
  { warmUpMs, durationMs }: RunOptions,
): Promise<Omit<Run, "answers" | "stops">> {
  if (warmUpMs > 0) await sleep(warmUpMs);
  const [usageBefore, commandsBefore] = [system.usage(), system.commands?.() ?? 0];
  await sleep(durationMs - warmUpMs);
  const usage = usageBetween(usageBefore, system.usage());
  const commands = (system.commands?.() ?? 0) - commandsBefore;
  return { usage, commands, dollars: system.commands ? commandDollars(commands) : objectBill(usage).dollars };
}

async function play(system: System, arrivals: readonly Arrival[], warmUpMs: number): Promise<Answered[]> {
  const answers: Answered[] = [];
  async function send(arrival: Arrival): Promise<void> {
    const verdict = await system.decide(arrival);
    if (!verdict) return;
    answers.push({
      client: arrival.client,
      limits: limitsOn(arrival.step),
      atMs: elapsedMs(),
      waitedMs: elapsedMs() - arrival.atMs,
      admitted: verdict.admitted,
      degraded: verdict.degraded,
      isMeasured: arrival.atMs >= warmUpMs,
    });
  }
  for (const arrival of arrivals) {
    if (arrival.atMs > elapsedMs()) await sleep(arrival.atMs - elapsedMs());
    void send(arrival);
  }
  await sleep(LAST_ANSWERS_MS);
  return answers;
}

/** Plays the arrivals to one system, in a new world. */
export function run(entrant: Entrant, arrivals: readonly Arrival[], options: RunOptions): Promise<Run> {
  const { isolates, seed, warmUpMs, durationMs, faults } = options;
  return inWorld({ ...PRODUCTION, rules: SHIPPED_RULES, isolates, seed, ...entrant.world }, async (world) => {
    const system = entrant.start(world);
    const [metered, stops, answers] = await Promise.all([
      meter(system, options),
      faults ? injectFaults(world, { ...options, seconds: durationMs / 1_000 }) : 0,
      play(system, arrivals, warmUpMs),
    ]);
    if (world.unanswered > 0) throw new Error(`${world.unanswered} requests were never answered.`);
    return { ...metered, stops, answers };
  });
}
