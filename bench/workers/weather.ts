import { sleep } from "../../src/limiter/background.ts";
import { Ceiling, type Conditions } from "../conditions.ts";
import { seededRandom } from "../random.ts";

/** What Cloudflare would bill for all the objects in this isolate, and what they read. */
export const usage = { calls: 0, rowsWritten: 0, rowsRead: 0, alarmsSet: 0, alarmsRun: 0, awakeMs: 0 };

const random = seededRandom(1);

/** These calls have no cursor to ask, so each is taken to be one row. */
function meterKeyValues(kv: SyncKvStorage): void {
  const { get, put, delete: remove } = kv;
  Object.assign(kv, {
    get(key: string) {
      usage.rowsRead++;
      return get.call(kv, key);
    },
    put(key: string, value: unknown) {
      usage.rowsWritten++;
      put.call(kv, key, value);
    },
    delete(key: string) {
      const existed = remove.call(kv, key);
      if (existed) usage.rowsWritten++;
      return existed;
    },
  });
}

function meter(storage: DurableObjectStorage): void {
  const exec = storage.sql.exec.bind(storage.sql);
  const { put, setAlarm } = storage;
  Object.assign(storage.sql, {
    exec(query: string, ...bindings: unknown[]) {
      // A cursor's counts are final only once it has been read to its end.
      const cursor = exec(query, ...bindings);
      const rows = cursor.toArray();
      usage.rowsWritten += cursor.rowsWritten;
      usage.rowsRead += cursor.rowsRead;
      return Object.assign(rows.values(), {
        raw: () => rows.map(Object.values).values(),
        one: () => rows[0],
        toArray: () => rows,
      });
    },
  });
  meterKeyValues(storage.kv);
  Object.assign(storage, {
    put(...args: unknown[]) {
      usage.rowsWritten++;
      return Reflect.apply(put, storage, args);
    },
    setAlarm(atMs: number) {
      usage.alarmsSet++;
      return setAlarm.call(storage, atMs);
    },
  });
}

/** Puts one real Durable Object under production's conditions, and meters it. */
export class Weather {
  readonly #ctx: DurableObjectState;
  readonly #ceiling = new Ceiling(() => performance.now());
  #callsInProgress = 0;
  #wokeAtMs = 0;

  constructor(ctx: DurableObjectState) {
    this.#ctx = ctx;
    meter(ctx.storage);
  }

  async around<T>(conditions: Conditions, call: () => T | Promise<T>): Promise<T> {
    const { roundTripMs = 0, lostReplies = 0, evictions = 0 } = conditions;
    usage.calls++;
    if (roundTripMs) await sleep(roundTripMs);
    await this.#ceiling.admit(conditions);
    const reply = await this.#awake(() => {
      const rowsBefore = usage.rowsWritten;
      const result = call();
      if (usage.rowsWritten > rowsBefore) this.#ceiling.chargeWrite(conditions);
      return result;
    });
    if (random() < evictions) this.#ctx.abort("Evicted");
    if (random() < lostReplies) throw Object.assign(new Error("Connection lost"), { retryable: true });
    return reply;
  }

  aroundAlarm(alarm: () => unknown): Promise<void> {
    usage.alarmsRun++;
    return this.#awake(async () => void (await alarm()));
  }

  /** An object is billed while it has a call in progress, which lasts until its writes are confirmed. */
  async #awake<T>(call: () => T | Promise<T>): Promise<T> {
    if (this.#callsInProgress++ === 0) this.#wokeAtMs = Date.now();
    try {
      const reply = await call();
      await this.#ctx.storage.sync();
      return reply;
    } finally {
      if (--this.#callsInProgress === 0) usage.awakeMs += Date.now() - this.#wokeAtMs;
    }
  }
}
