import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { counter } from "../support/counter.js";
import { fitsByModel } from "./models.js";

const policiesFor = (algorithm) =>
  fc.record({
    limit: fc.integer({ min: 1, max: 30 }),
    windowMs: fc.constantFrom(10, 500, 1000, 60_000),
    ...(algorithm.endsWith("bucket") && { burst: fc.integer({ min: 1, max: 30 }) }),
  });

const capacity = (policy) => policy.burst ?? policy.limit;

/** Gaps are fractions of a window, and often nothing at all. */
const steps = fc.array(
  fc.record({
    gap: fc.oneof(fc.constant(0), fc.nat(200), fc.nat(2500)).map((thousandths) => thousandths / 1000),
    cost: fc.oneof(fc.constant(1), fc.nat(12)),
    refund: fc.record({ chargesAgo: fc.nat(12), amount: fc.nat(12) }),
  }),
  { minLength: 20, maxLength: 80 },
);

describe.each(Object.keys(fitsByModel))("%s", (algorithm) => {
  const policies = policiesFor(algorithm);

  /** Plays random traffic, and hands each reading to `inspect` with a question to the model. */
  function holds(inspect) {
    const property = fc.property(policies, steps, (policy, traffic) => {
      const subject = counter({ algorithm, ...policy });
      const admissions = [];
      let atMs = 0;
      for (const { gap, cost } of traffic) {
        atMs += Math.round(gap * policy.windowMs);
        const fits = (afterMs, wanted) => fitsByModel[algorithm](admissions, policy, atMs + afterMs, wanted);
        const expected = fits(0, cost);
        const reading = subject.charge(atMs, cost);
        if (expected) admissions.push({ atMs, cost });
        inspect({ reading, expected, fits, cost, policy });
      }
    });
    return fc.assert(property);
  }

  test("decides as the model does, in which a refusal spends nothing", () => {
    return holds(({ reading, expected }) => expect(reading.waitMs === 0).toBe(expected));
  });

  test("a retry on time passes, and one a millisecond sooner does not", () => {
    return holds(({ reading: { waitMs }, fits, cost, policy }) => {
      expect(waitMs === Number.POSITIVE_INFINITY).toBe(cost > capacity(policy));
      if (waitMs > 0 && cost <= capacity(policy))
        expect([fits(waitMs - 1, cost), fits(waitMs, cost)]).toEqual([false, true]);
    });
  });

  test("remaining is the largest cost that fits", () => {
    return holds(({ reading: { remaining }, fits }) => {
      expect([fits(0, remaining), fits(0, remaining + 1)]).toEqual([true, false]);
    });
  });

  test("the whole limit is back at the reset time, and not before", () => {
    return holds(({ reading: { resetMs }, fits, policy }) => {
      expect(fits(resetMs, capacity(policy))).toBe(true);
      if (resetMs > 0) expect(fits(resetMs - 1, capacity(policy))).toBe(false);
    });
  });

  test("a refund never leaves more room than if the charge had not been made", () => {
    const property = fc.property(policies, steps, (policy, traffic) => {
      const subject = counter({ algorithm, ...policy });
      const admissions = [];
      let atMs = 0;
      for (const { gap, cost, refund } of traffic) {
        atMs += Math.round(gap * policy.windowMs);
        const { waitMs, stamp } = subject.charge(atMs, cost);
        if (waitMs === 0) admissions.push({ atMs, cost, stamp });
        const refunded = admissions.at(-1 - refund.chargesAgo);
        if (!refunded) continue;
        const amount = Math.min(refunded.cost, refund.amount);
        const { remaining } = subject.refund(atMs, amount, refunded.stamp);
        refunded.cost -= amount;
        expect(fitsByModel[algorithm](admissions, policy, atMs, remaining)).toBe(true);
      }
    });
    return fc.assert(property);
  });
});

const dense = fc.array(fc.record({ gapMs: fc.nat(20), cost: fc.integer({ min: 1, max: 3 }) }), {
  minLength: 300,
  maxLength: 400,
});

test("strict-window, past its 32 entries, is never over in any rolling window and its waits are true", () => {
  const property = fc.property(fc.integer({ min: 70, max: 200 }), dense, (limit, traffic) => {
    const policy = { limit, windowMs: 1000 };
    const subject = counter({ algorithm: "strict-window", ...policy });
    const admissions = [];
    let atMs = 0;
    for (const { gapMs, cost } of traffic) {
      atMs += gapMs;
      const { outcome, waitMs } = subject.charge(atMs, cost);
      if (outcome === "wait") {
        expect([
          subject.peek(atMs + waitMs - 1, cost).waitMs,
          subject.peek(atMs + waitMs, cost).waitMs,
        ]).toEqual([1, 0]);
      } else {
        expect(fitsByModel["sliding-log"](admissions, policy, atMs, cost)).toBe(true);
        admissions.push({ atMs, cost });
      }
    }
  });
  return fc.assert(property, { numRuns: 30 });
});

test("a warming token bucket admits no more than a warm one could, and its waits are true", () => {
  const warmups = fc.integer({ min: 1, max: 200_000 });
  const property = fc.property(policiesFor("token-bucket"), warmups, steps, (policy, warmupMs, traffic) => {
    const subject = counter({ algorithm: "token-bucket", warmupMs, ...policy });
    const admissions = [];
    let atMs = 0;
    for (const { gap, cost } of traffic) {
      atMs += Math.round(gap * policy.windowMs);
      const { outcome, waitMs } = subject.charge(atMs, cost);
      if (outcome === "wait") {
        expect([
          subject.peek(atMs + waitMs - 1, cost).waitMs,
          subject.peek(atMs + waitMs, cost).waitMs,
        ]).toEqual([1, 0]);
      } else if (waitMs === 0) {
        expect(fitsByModel["token-bucket"](admissions, policy, atMs, cost)).toBe(true);
        admissions.push({ atMs, cost });
      }
    }
  });
  return fc.assert(property);
});

test("a leaky bucket lets requests out in order, evenly spaced, within its longest wait", () => {
  const property = fc.property(
    policiesFor("leaky-bucket"),
    fc.nat(60_000),
    steps,
    (policy, maxWaitMs, traffic) => {
      const subject = counter({ algorithm: "leaky-bucket", maxWaitMs, ...policy });
      let [atMs, nextFree] = [0, 0];
      for (const { gap, cost } of traffic.filter((step) => step.cost > 0)) {
        atMs += Math.round(gap * policy.windowMs);
        const { waitMs, delayMs } = subject.charge(atMs, cost);
        if (waitMs !== 0) continue;
        // Kept in milliseconds × limit, so that the model does not round.
        const leaves = Math.max(nextFree, atMs * policy.limit);
        expect(atMs + delayMs).toBe(Math.ceil(leaves / policy.limit));
        expect(delayMs).toBeLessThanOrEqual(maxWaitMs);
        nextFree = leaves + cost * policy.windowMs;
      }
    },
  );
  return fc.assert(property);
});

test("concurrency admits exactly while the slots in hand leave room", () => {
  const property = fc.property(fc.integer({ min: 1, max: 30 }), steps, (limit, traffic) => {
    const subject = counter({ algorithm: "concurrency", limit, windowMs: 5000 });
    let [atMs, slots] = [0, []];
    for (const { gap, cost, refund } of traffic) {
      atMs += Math.round(gap * 1000);
      for (const done of slots.splice(refund.chargesAgo, 1)) subject.refund(atMs, done.cost, done.stamp);
      slots = slots.filter((slot) => atMs - slot.atMs < 5000);
      const { waitMs, stamp } = subject.charge(atMs, cost);
      expect(waitMs === 0).toBe(slots.reduce((sum, slot) => sum + slot.cost, cost) <= limit);
      if (waitMs === 0) slots.push({ atMs, cost, stamp });
    }
  });
  return fc.assert(property);
});
