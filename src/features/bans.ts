import { type Check, type Context, checkOf, type Verdict } from "../limiter/check.ts";
import { groupOf } from "../limiter/groups.ts";
import { refuses } from "../limiter/outcome.ts";
import type { StoreClient } from "../limiter/store-client.ts";

const hasBan = ({ limit }: Check): boolean => limit.ban !== undefined;

/** Adds to each check under a rule with a ban the check that fails while its key is banned. */
export const withGates = (checks: readonly Check[]): readonly Check[] =>
  checks.some(hasBan)
    ? checks.flatMap((check) =>
        check.limit.ban ? [check, checkOf(check.limit.ban.gate, check.subject, 0)] : check,
      )
    : checks;

/** The counters that hold the checks' bans and the refusals that lead to them. */
export const banCounters = (checks: readonly Check[]): Check[] =>
  checks.flatMap(({ limit: { ban }, subject }) =>
    ban ? [checkOf(ban.gate, subject, 0), checkOf(ban.strikes, subject, 0)] : [],
  );

/** The refusals that count towards a ban. One that is itself the ban, or comes of a failing store, does not. */
export function strikesIn(verdicts: readonly Verdict[]): Verdict[] {
  if (verdicts.some((verdict) => verdict.check.limit.role === "ban" && refuses(verdict))) return [];
  return verdicts.filter(
    (verdict) =>
      hasBan(verdict.check) &&
      refuses(verdict) &&
      verdict.source !== "policy" &&
      verdict.source !== "local-count",
  );
}

/** Counts a refusal against its key. Returns the ban's own refusal if the key is now banned. */
export async function strike(
  { limit, subject }: Check,
  client: StoreClient,
  context: Context,
): Promise<Verdict[]> {
  if (!limit.ban) return [];
  const { strikes, entry, gate } = limit.ban;
  const ask = async (kind: "charge" | "peek", check: Check): Promise<Verdict> =>
    (await client.ask(kind, groupOf([check]), context))[0] as Verdict;
  const counted = await ask("charge", checkOf(strikes, subject, 1));
  if (counted.source !== "store" || !refuses(counted)) return [];
  // The entry has room for one, so a second ban neither lengthens nor shortens the first.
  await ask("charge", checkOf(entry, subject, 1));
  return [await ask("peek", checkOf(gate, subject, 0))];
}

const isBannedByOperator = ({ limit }: Check): boolean => limit.bannedUntilMs !== undefined;

export function operatorBans(checks: readonly Check[], now: () => number): Verdict[] | undefined {
  if (!checks.some(isBannedByOperator)) return undefined;
  return checks.filter(isBannedByOperator).map((check) => {
    const waitMs = Math.max(1, Number(check.limit.bannedUntilMs) - now());
    return {
      check,
      reading: { remaining: 0, resetMs: waitMs, waitMs, stamp: 0, delayMs: 0 },
      source: "memory",
    };
  });
}
