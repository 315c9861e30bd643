// A simulated object takes one kind of call, with text. The control plane's methods travel inside it.

import { deserialize, serialize } from "node:v8";
import { ControlPlane } from "../../src/admin.ts";
import type { Binding } from "./namespace.ts";
import type { ObjectInstance } from "./platform.ts";

type Methods = Record<string, ((...values: unknown[]) => unknown) | undefined>;

const pack = (value: unknown): string => serialize(value).toString("latin1");
const unpack = (text: string): unknown => deserialize(Buffer.from(text, "latin1"));

/** What turns the dashboard on in a Worker. `objects` must run `ControlHost`. */
export function dashboardEnv(objects: Binding): object {
  const getByName: Binding["getByName"] = (name, options) => {
    const stub = objects.getByName(name, options);
    return new Proxy(stub, {
      get:
        (_, method) =>
        (...values: unknown[]) =>
          stub.execute(pack([method, values])).then(unpack),
    });
  };
  return { ADMIN_TOKEN: "the-token-of-a-simulated-dashboard", CONTROL: { getByName } };
}

/** The real `ControlPlane`, as a simulated object. */
export class ControlHost implements ObjectInstance {
  readonly #plane: Methods;

  constructor(ctx: never, env: { COUNTERS: Binding }) {
    this.#plane = new ControlPlane(ctx, dashboardEnv(env.COUNTERS)) as unknown as Methods;
  }

  async execute(message: string): Promise<string> {
    const [name, values] = unpack(message) as [string, unknown[]];
    const method = this.#plane[name];
    if (!method) throw new TypeError(`The control plane has no method ${name}.`);
    return pack(await method.apply(this.#plane, values));
  }

  alarm(): unknown {
    return this.#plane.alarm?.();
  }
}
