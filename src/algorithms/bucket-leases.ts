import { type Algorithm, capacity, LEASE_LIFE_MS, type Policy, type State } from "./algorithm.ts";

/** A lease counts for this much longer than it can be spent, so that its return can arrive in time. */
export const LEASE_MARGIN_MS = 1_000;

/** Leases that end within one such step of their life share an entry, which keeps the list short. */
export const STEPS_PER_LIFE = 10;

type Out = readonly [untilMs: number, amount: number];

type Lending<S> = S & { readonly leases?: readonly Out[] };

const total = (leases: readonly Out[] = []): number => leases.reduce((sum, [, amount]) => sum + amount, 0);

const attach = <S>(state: S, leases: readonly Out[] | undefined): Lending<S> =>
  (leases?.length ? { ...state, leases } : state) as Lending<S>;

/** The list stays in order of time. */
function withLease<S>(state: Lending<S>, untilMs: number, amount: number): Lending<S> {
  const { leases = [] } = state;
  const place = leases.findLastIndex(([otherMs]) => otherMs <= untilMs);
  const before = leases[place];
  return attach(
    state,
    before?.[0] === untilMs
      ? leases.with(place, [untilMs, before[1] + amount])
      : leases.toSpliced(place + 1, 0, [untilMs, amount]),
  );
}

/**
 * Lets a bucket lend tokens. While they are out they count against the burst and do not refill: if they
 * did, they could be spent at the same moment as a full bucket. They are charged when the lease ends.
 */
export function withBucketLeases<S extends State>(bucket: Algorithm<S>): Algorithm<Lending<S>> {
  function advance(state: Lending<S> | undefined, policy: Policy, nowMs: number): Lending<S> {
    if (!state?.leases) return bucket.advance(state, policy, nowMs) as Lending<S>;
    let plain: S = state;
    for (const [untilMs, amount] of state.leases) {
      if (untilMs <= nowMs) plain = bucket.charge(bucket.advance(plain, policy, untilMs), policy, amount);
    }
    const stillOut = state.leases.filter(([untilMs]) => untilMs > nowMs);
    return attach(bucket.advance(plain, policy, nowMs), stillOut);
  }

  /** Adds the time until the last lease has ended to the answer that the bucket gives then. */
  function afterLeases(state: Lending<S>, policy: Policy, askMs: (then: S) => number): number {
    const endMs = state.leases?.at(-1)?.[0];
    return endMs ? endMs - state.atMs + askMs(advance(state, policy, endMs)) : askMs(state);
  }

  return {
    advance,
    remaining: (state, policy) => bucket.remaining(state, policy) - total(state.leases),
    resetMs: (state, policy) => afterLeases(state, policy, (then) => bucket.resetMs(then, policy)),
    charge: (state, policy, cost) => attach(bucket.charge(state, policy, cost), state.leases),
    refund: (state, policy, amount, stamp) =>
      attach(bucket.refund(state, policy, amount, stamp), state.leases),

    waitMs(state, policy, cost) {
      const needed = cost + total(state.leases);
      if (needed <= capacity(policy)) return bucket.waitMs(state, policy, needed);
      return afterLeases(state, policy, (then) => bucket.waitMs(then, policy, cost));
    },

    leasing: {
      lifeMs: () => LEASE_LIFE_MS,

      // Blocks shrink as more is out, and leave a quarter of the burst for isolates that hold none.
      room: (state, policy) => Math.max(0, Math.floor((capacity(policy) * 0.75 - total(state.leases)) / 8)),

      lend(state, _policy, amount, lifeMs) {
        const stepMs = Math.ceil(lifeMs / STEPS_PER_LIFE);
        const stamp = Math.ceil((state.atMs + lifeMs + LEASE_MARGIN_MS) / stepMs) * stepMs;
        return [withLease(state, stamp, amount), stamp];
      },

      book: (state, _policy, amount, lifeMs) => withLease(state, state.atMs + lifeMs, amount),

      // A bucket that stays in use never makes up for a charge.
      countsUntilMs: () => Number.POSITIVE_INFINITY,

      end(state, policy, amount, unused, stamp) {
        const { leases = [], ...rest } = state;
        const out = leases.find(([untilMs]) => untilMs === stamp);
        if (!out || out[1] < amount) return state;
        const plain = rest as unknown as S;
        const others = leases.map((each): Out => (each === out ? [stamp, out[1] - amount] : each));
        const charged = amount > unused ? bucket.charge(plain, policy, amount - unused) : plain;
        return attach(
          charged,
          others.filter(([, left]) => left > 0),
        );
      },
    },
  };
}
