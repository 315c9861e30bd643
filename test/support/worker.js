// The shipped gateway, plus a way for tests to set its clock, watch its objects and make them fail.

import { WorkerEntrypoint } from "cloudflare:workers";
import { usage, Weather } from "../../bench/workers/weather.ts";
import { ControlPlane as RealControlPlane } from "../../src/admin.ts";
import { CounterShard as RealShard } from "../../src/index.ts";
import { PEER_PREFIX } from "../../src/stores/durable-object/messages.ts";
import { DurableObjectStore } from "../../src/stores/durable-object/store.ts";
import { decodeCall } from "../../src/stores/protocol.ts";

export { default, RateLimiter } from "../../workers/gateway/index.ts";

const realNow = Date.now;
const names = new Set();
let alarmsRun = 0;
let conditions = {};
let fault;
let store;
let held = [];

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class CounterShard extends RealShard {
  #exec = this.ctx.storage.sql.exec.bind(this.ctx.storage.sql);
  #weather = new Weather(this.ctx);

  constructor(ctx, env) {
    super(ctx, env);
    names.add(ctx.id.name);
  }

  execute(message) {
    // Messages between objects are spared, so that tests can count and disturb the isolates' calls alone.
    if (message.startsWith(PEER_PREFIX) && !conditions.callsPerSecond) return super.execute(message);
    return this.#weather.around(conditions, () => this.#withFault(message));
  }

  async #withFault(message) {
    if (fault === "overloaded") throw Object.assign(new Error("Overloaded"), { overloaded: true });
    if (fault === "error") throw new Error("Broken");
    if (fault === "hold") {
      const call = { released: false, operations: decodeCall(message).operations.length };
      held.push(call);
      for (let waits = 0; !call.released && waits < 2000; waits++) await pause(5);
    }
    const reply = await super.execute(message);
    if (fault === "lose-reply") throw Object.assign(new Error("Connection lost"), { retryable: true });
    return reply;
  }

  async runDueAlarms() {
    while (((await this.ctx.storage.getAlarm()) ?? Number.POSITIVE_INFINITY) <= Date.now()) {
      alarmsRun++;
      await this.ctx.storage.deleteAlarm();
      await this.alarm();
    }
  }

  async dump() {
    const tables = this.#exec("SELECT name FROM sqlite_master WHERE name IN ('pages', 'journal')").toArray();
    const rows = tables.map(({ name }) => [name, this.#exec(`SELECT * FROM ${name}`).toArray()]);
    return { name: this.ctx.id.name, alarm: await this.ctx.storage.getAlarm(), ...Object.fromEntries(rows) };
  }

  restore(format, statements) {
    this.ctx.storage.kv.put("format", format);
    for (const statement of statements) this.#exec(...statement);
  }

  evict() {
    this.ctx.abort("evicted");
  }
}

const controlCalls = {};
const controlNames = new Set();
let controlFault;

export class ControlPlane extends RealControlPlane {
  constructor(ctx, env) {
    super(ctx, env);
    controlNames.add(ctx.id.name);
  }

  runAlarm() {
    return this.alarm();
  }

  #note(name) {
    controlCalls[name] = (controlCalls[name] ?? 0) + 1;
    if (controlFault === name) throw new Error("Broken");
  }

  async relay(sync) {
    this.#note("relay");
    if (controlFault === "silent") await pause(3000);
    return super.relay(sync);
  }

  sync(sync) {
    this.#note("primary");
    return super.sync(sync);
  }
}

const eachObject = (env, action) =>
  Promise.all([...names].sort().map((name) => action(env.COUNTERS.getByName(name))));

const commands = {
  setClock(_env, nowMs) {
    Date.now = () => nowMs;
  },
  /** Lets the clock run on from where it was set. */
  runClock() {
    const aheadMs = Date.now() - realNow();
    Date.now = () => realNow() + aheadMs;
  },
  setFault(_env, kind) {
    fault = kind;
  },
  setControlFault(_env, kind) {
    controlFault = kind;
  },
  runControlAlarms: (env) =>
    Promise.all([...controlNames].map((name) => env.CONTROL.getByName(name).runAlarm())),
  controlCalls: () => controlCalls,
  heldOperations: () => held.reduce((sum, call) => sum + call.operations, 0),
  releaseCalls() {
    for (const call of held) call.released = true;
    held = [];
  },
  usage: () => ({ ...usage, alarmsRun }),
  setConditions(_env, given) {
    conditions = given;
  },
  evict: (env) => eachObject(env, (stub) => stub.evict().catch(() => {})),
  runDueAlarms: (env) => eachObject(env, (stub) => stub.runDueAlarms()),
  dump: (env) => eachObject(env, (stub) => stub.dump()),
  restore: (env, shard, ...args) => env.COUNTERS.getByName(shard).restore(...args),
  send: (env, shard, message) => env.COUNTERS.getByName(shard).execute(message),
  execute: (env, shard, operations) => {
    store ??= new DurableObjectStore(env.COUNTERS);
    return store.execute(shard, operations);
  },
  call: (env, binding, method, ...args) => env[binding][method](...args),
  check: (env, binding, url, init) => env[binding].check(new Request(url, init)),
};

export class Control extends WorkerEntrypoint {
  async fetch(request) {
    const [command, ...args] = await request.json();
    try {
      return Response.json({ result: await commands[command](this.env, ...args) });
    } catch (error) {
      return Response.json({ error: error.message });
    }
  }
}
