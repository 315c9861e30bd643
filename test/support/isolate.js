import { EventLog } from "../../src/limiter/event-log.ts";
import { parseConfig } from "../../src/rules/schema/parse.ts";
import { decisionOf } from "../../src/runtime/decision.ts";
import { Runtime } from "../../src/runtime/runtime.ts";
import { readCall } from "../../src/service/arguments.ts";
import { MemoryStore } from "../../src/stores/memory.ts";
import { homeOf } from "../../src/stores/placement.ts";

/** The memory store, with a list of its calls and a way to interfere with them. It follows `Date.now`. */
export function watchedStore() {
  const real = new MemoryStore();
  const store = {
    calls: [],
    intercept: (run) => run(),
    locate: homeOf,
    async execute(shard, operations) {
      store.calls.push(operations);
      return store.intercept(() => real.execute(shard, operations), shard);
    },
  };
  return store;
}

/** One isolate's rules and limiter, outside workerd, for use with fake timers. */
export function startIsolate(rules, { store = watchedStore(), ...settings } = {}) {
  const logs = [];
  const context = { waitUntil() {} };
  const log = new EventLog((line) => logs.push(line));
  const runtime = new Runtime({ config: parseConfig({ rules, ...settings }), stores: () => store, log });
  const read = (request) =>
    readCall(runtime.rules, { rule: rules[0].name, key: "k", ...request }, {}).checks[0];
  const shown = (result) => ({ ...decisionOf(result, runtime.rules.config), tightest: result.tightest });
  return {
    store,
    logs,
    runtime,
    context,
    read,
    charge: async (...requests) =>
      shown(await runtime.charge((requests.length > 0 ? requests : [{}]).map(read), context)),
    peek: async (request) => shown(await runtime.limiter.peek([read(request)], context)),
    reset: (request) => runtime.reset([read(request)], context),
  };
}

export const callerRule = (fields) => ({ name: "r", key: "caller", limit: 10, window: "1m", ...fields });
