// Isolates with live rules, and the real control plane, in the simulation's virtual time.

import { elapsedMs, inVirtualTime } from "../../bench/simulation/clock.ts";
import { continentAt } from "../../bench/simulation/geography.ts";
import { Invocation, noViolations } from "../../bench/simulation/invocation.ts";
import { Namespace } from "../../bench/simulation/namespace.ts";
import { admin, ControlPlane } from "../../src/admin.ts";
import { readRules } from "../../src/config/rules-file.ts";
import { Deployment } from "../../src/runtime/deployment.ts";
import { serviceOn } from "../../src/service/service.ts";

/** A simulated object has one method, so the control plane's are sent through that. */
const controlOver = ({ COUNTERS: objects }) => ({
  getByName(name) {
    const method =
      (_stub, key) =>
      (...args) =>
        objects.getByName(name).execute(structuredClone([key, args]));
    return new Proxy({}, { get: method });
  },
});

class SimulatedControlPlane extends ControlPlane {
  constructor(ctx, env) {
    super(ctx, { CONTROL: controlOver(env) });
  }

  async execute([method, args]) {
    return structuredClone(await this[method](...args));
  }
}

class Entrypoint {
  constructor(ctx, env) {
    Object.assign(this, { ctx, env });
  }
}

function operatedWorld({ rules, isolates: count = 1, vars, ...platform }) {
  const source = JSON.stringify({ rules });
  const config = readRules(source);
  const counters = new Namespace(platform);
  const control = new Namespace({ ...platform, objectClass: SimulatedControlPlane });
  const violations = noViolations();
  const primary = controlOver(control.envOn("enam")).getByName("primary");
  const isolates = Array.from({ length: count }, (_, index) => {
    const continent = continentAt((index + 0.5) / count);
    const CONTROL = controlOver(control.envOn(continent));
    const deployment = new Deployment({
      configFor: () => config,
      linkFor: (self, env) => admin.link(self, env, source),
      log() {},
    });
    const env = { ...counters.envOn(continent), CONTROL, ADMIN_TOKEN: "set", ...vars };
    return { deployment, env, Service: serviceOn(Entrypoint, deployment), requests: new Set() };
  });

  /** Calls the service binding, and adds how long that took. */
  async function call(isolate, method, ...args) {
    const { Service, env, requests } = isolates[isolate];
    const context = new Invocation(requests, violations);
    const sentAtMs = elapsedMs();
    const answer = await context.run(() => new Service(context, env)[method](...args));
    return { ...answer, tookMs: elapsedMs() - sentAtMs };
  }

  return {
    counters,
    control,
    primary,
    violations,
    call,
    send: (isolate = 0, ip = "192.0.2.1") =>
      call(isolate, "check", new Request("https://example.com/", { headers: { "cf-connecting-ip": ip } })),
    push: (pushed) => primary.push(JSON.stringify({ rules: pushed }), "push", "test"),
    ban(rule, subject, isBanned = true) {
      const ban = { rule, subject, effect: "ban", untilMs: Date.now() + 3_600_000 };
      return primary.setException({ rule, subject }, true, isBanned ? ban : undefined, {
        by: "test",
        action: "",
      });
    },
  };
}

export const inOperatedWorld = (options, script) =>
  inVirtualTime(options.seed ?? 1, () => script(operatedWorld(options)));
