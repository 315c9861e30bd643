import { describe, expect, test } from "vitest";
import { meterOf } from "../support/counter.js";
import { inTurn } from "../support/time.js";
import { STORES } from "./stores.js";

const cases = STORES.flatMap((store) => store.algorithms.map((algorithm) => ({ ...store, algorithm })));

describe.each(cases)("$name with $algorithm", ({ start, algorithm }) => {
  const operation = (kind, fields, cost = 1, stamp = undefined) => ({
    kind,
    subject: "s",
    items: [{ meter: meterOf({ algorithm, ...fields }), cost, stamp }],
  });

  /** Each check below starts on counters of its own, since starting a store is the slow part. */
  const checks = {
    async "admits the limit and no more, counting down to zero"({ run }) {
      const readings = await inTurn(11, () => run("charge", {}));
      expect(readings.map(({ remaining }) => remaining)).toEqual([9, 8, 7, 6, 5, 4, 3, 2, 1, 0, 0]);
      expect(readings.map(({ waitMs }) => waitMs > 0)).toEqual([...Array(10).fill(false), true]);
    },

    async "a refused cost spends nothing"({ run }) {
      const readings = await inTurn(3, (index) => run("charge", {}, [8, 5, 2][index]));
      expect(readings.map(({ waitMs }) => waitMs === 0)).toEqual([true, false, true]);
    },

    async "a cost that can never pass has no wait"({ run }) {
      expect(await run("charge", {}, 1_000_000)).toMatchObject({ outcome: "never", remaining: 10 });
      expect(await run("charge", {})).toMatchObject({ waitMs: 0, remaining: 9 });
    },

    async "reading spends nothing"({ run }) {
      const readings = await inTurn(10, () => run("peek", { limit: 5 }));
      expect(readings.at(-1)).toMatchObject({ remaining: 5, waitMs: 0, resetMs: 0 });
    },

    async "the wait is true"({ run, at }) {
      if (algorithm === "concurrency") return;
      await run("charge", {}, 10);
      await at(1);
      const { waitMs } = await run("charge", {}, 3);
      await at(1 + (waitMs - 1) / 1000);
      expect((await run("charge", {}, 3)).waitMs).toBe(1);
      await at(1 + waitMs / 1000);
      expect((await run("charge", {}, 3)).waitMs).toBe(0);
    },

    async "refunds are clamped, and mint nothing in a later window"({ run, at }) {
      const { stamp } = await run("charge", { limit: 5 }, 2);
      await inTurn(2, () => run("refund", { limit: 5 }, 4, stamp));
      expect((await run("peek", { limit: 5 })).remaining).toBe(5);
      const old = await run("charge", { limit: 5 }, 5);
      await at(120);
      await run("charge", { limit: 5 }, 5);
      expect((await run("refund", { limit: 5 }, 5, old.stamp)).remaining).toBe(0);
    },

    async "a clock that steps back gives nothing away"({ run, at }) {
      await at(61);
      await run("charge", { limit: 2 }, 2);
      const { waitMs } = await run("charge", { limit: 2 });
      await at(59);
      expect((await run("charge", { limit: 2 })).waitMs).toBe(waitMs + 2000);
      await at(181);
      expect((await run("charge", { limit: 2 })).waitMs).toBe(0);
    },

    async "a new limit keeps the counts"({ run }) {
      await run("charge", { limit: 3 }, 3);
      expect(await run("charge", { limit: 100 })).toMatchObject({ waitMs: 0, remaining: 96 });
      expect((await run("charge", { limit: 2 })).remaining).toBe(0);
    },

    async "a reset gives the limit back"({ run }) {
      await run("charge", {}, 10);
      await run("reset", {});
      expect((await run("charge", {})).remaining).toBe(9);
    },

    async "a ticket is settled once, down or up"({ run, execute }) {
      const under = async (id, kind, cost) =>
        (await execute([{ ...operation(kind, {}, cost), ticket: { id } }]))[0][0];
      const slot = algorithm === "concurrency";
      await under("a", "charge", 8);
      expect(await under("a", "settle", 3)).toMatchObject({ waitMs: 0, remaining: slot ? 10 : 7 });
      expect(await under("a", "settle", 0)).toMatchObject({ outcome: "closed", remaining: slot ? 10 : 7 });
      expect((await under("unknown", "settle", 5)).outcome).toBe("closed");
      await under("b", "charge", 1);
      await under("b", "settle", 9);
      expect((await run("peek", {}, 0)).waitMs > 0).toBe(!slot);
    },

    async "a ticket that is settled too late keeps its estimate"({ execute, at }) {
      const under = async (kind, cost) =>
        (await execute([{ ...operation(kind, { windowMs: 86_400_000 }, cost), ticket: { id: "a" } }]))[0][0];
      await under("charge", 8);
      await at(3599);
      expect((await under("renew", 8)).waitMs).toBe(0);
      await at(7199);
      expect(await under("settle", 0)).toMatchObject({ outcome: "closed", remaining: 2 });
    },

    async "an idempotent ticket is charged once, and undone only by its last claim"({ execute }) {
      const under = async (kind) =>
        (await execute([{ ...operation(kind, {}, 10), ticket: { id: "a", idempotent: true } }]))[0][0];
      const kinds = ["charge", "charge", "refund", "refund", "charge"];
      const readings = await inTurn(5, (index) => under(kinds[index]));
      expect(readings.map(({ waitMs, remaining }) => `${waitMs} ${remaining}`)).toEqual([
        "0 0",
        "0 0",
        "0 0",
        "0 10",
        "0 0",
      ]);
    },

    async "after a settlement, the same idempotent ticket is new work"({ execute }) {
      const under = async (kind, cost) =>
        (await execute([{ ...operation(kind, {}, cost), ticket: { id: "a", idempotent: true } }]))[0][0];
      await under("charge", 6);
      await under("settle", 0);
      expect((await under("charge", 6)).remaining).toBe(4);
    },

    async "a charge from before a reset is not refunded out of later ones"({ run, execute, at }) {
      const under = (id, kind, cost) => execute([{ ...operation(kind, {}, cost), ticket: { id } }]);
      await under("old", "charge", 10);
      await at(0.001);
      await run("reset", {});
      await under("new", "charge", 10);
      expect((await under("old", "settle", 0))[0][0].remaining).toBe(0);
      expect((await under("new", "settle", 0))[0][0].remaining).toBe(10);
    },

    async "one operation charges all its counters or none"({ execute }) {
      const items = [{ id: "a", limit: 1 }, { id: "b" }, { id: "c", limit: 1, shadow: true }].map(
        (fields) => operation("charge", fields).items[0],
      );
      const charge = (...chosen) => ({
        kind: "charge",
        subject: "s",
        items: chosen.map((index) => items[index]),
      });
      const results = await execute([charge(0, 1, 2), charge(0, 1), charge(1, 2)]);
      expect(
        results.map((readings) => readings.map(({ remaining, waitMs }) => [remaining, waitMs > 0])),
      ).toEqual([
        [
          [0, false],
          [9, false],
          [0, false],
        ],
        [
          [0, true],
          [9, false],
        ],
        [
          [8, false],
          [0, true],
        ],
      ]);
    },
  };

  test("keeps the store contract", async () => {
    const store = await start();
    for (const [index, [name, check]] of Object.entries(checks).entries()) {
      const execute = (operations) =>
        store.execute(operations.map((each) => ({ ...each, subject: `s${index}` })));
      const run = async (...args) => (await execute([operation(...args)]))[0][0];
      await store.at(0);
      await check({ run, execute, at: store.at }).catch((error) => {
        throw Object.assign(error, { message: `${name}: ${error.message}` });
      });
    }
  });
});
