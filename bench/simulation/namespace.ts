import { after, currentOwner, elapsedMs } from "./clock.ts";
import { type Continent, continentOfHint, oneWayMs, roundTripBetweenMs } from "./geography.ts";
import type { Reply } from "./instance.ts";
import { SimulatedObject, type Surroundings } from "./object.ts";
import type { Platform, Step } from "./platform.ts";
import { totalUsage, type Usage } from "./usage.ts";

/** The namespace as code on one continent sees it. */
export interface Binding {
  getByName(name: string, options?: { locationHint?: string }): { execute(message: string): Promise<string> };
  jurisdiction(name: string): Binding;
}

export interface Census {
  readonly atMs: number;
  readonly holdingStorage: number;
  /** Those that took a call in the period asked about. */
  readonly called: number;
  /** Of all objects, since the start of the run. */
  readonly usage: Usage;
}

const connectionLost = (): Reply => ({
  error: Object.assign(new Error("Network connection lost."), { retryable: true }),
});

/** All the objects of a run, and the network that leads to them. */
export class Namespace implements Surroundings {
  platform: Platform;
  readonly byName = new Map<string, SimulatedObject>();
  /** How many moments there have been at which an object could be killed. */
  steps = 0;

  constructor(platform: Platform) {
    this.platform = platform;
  }

  envOn(continent: Continent): { COUNTERS: Binding } {
    const binding: Binding = {
      getByName: (name, options) => {
        const home = options?.locationHint ? continentOfHint(options.locationHint) : continent;
        const owner = currentOwner();
        return {
          execute: (message) =>
            owner === currentOwner()
              ? this.#call(continent, name, home, message)
              : Promise.reject(new Error("Cannot perform I/O on behalf of a different request.")),
        };
      },
      // The product's names include their jurisdiction, so they are distinct already.
      jurisdiction: () => binding,
    };
    return { COUNTERS: binding };
  }

  isKilledAt(object: string, kind: Step["kind"]): boolean {
    const { kills, killsAt } = this.platform;
    const index = this.steps++;
    return killsAt?.({ index, object, kind }) || (!!kills && Math.random() < kills);
  }

  census(calledSinceMs = 0): Census {
    const objects = [...this.byName.values()];
    return {
      atMs: elapsedMs(),
      holdingStorage: objects.filter((object) => object.holdsStorage).length,
      called: objects.filter((object) => object.lastCalledAtMs >= calledSinceMs).length,
      usage: totalUsage(objects.map((object) => object.usage)),
    };
  }

  #call(from: Continent, name: string, home: Continent, message: string): Promise<string> {
    const owner = currentOwner();
    return new Promise((resolve, reject) => {
      const send = (done?: () => void): void =>
        this.#deliver(from, this.#named(name, home), message, (reply) => {
          if (owner?.isAlive === false) return;
          owner?.endWork();
          done?.();
          if ("value" in reply) resolve(reply.value as string);
          else reject(reply.error);
        });
      if (!owner) return send();
      if (owner.isAlive) owner.connect(send);
      owner.beginWork();
    });
  }

  /** A call that has left arrives, even if its caller dies meanwhile. */
  #deliver(from: Continent, object: SimulatedObject, message: string, answer: (reply: Reply) => void): void {
    const { hasGeography, roundTripMs = 0, lostReplies } = this.platform;
    const meanMs = hasGeography ? roundTripBetweenMs(from, object.continent) : roundTripMs;
    const sendBack = (reply: Reply): void => {
      const isLost = !!lostReplies && "value" in reply && Math.random() < lostReplies;
      after(oneWayMs(meanMs), () => answer(isLost ? connectionLost() : reply));
    };
    after(oneWayMs(meanMs), () => {
      const outage = this.platform.outage?.(object.name);
      if (outage === "error") sendBack(connectionLost());
      else if (!outage) object.receive(message, sendBack);
    });
  }

  #named(name: string, home: Continent): SimulatedObject {
    const object = this.byName.get(name) ?? new SimulatedObject(name, home, this);
    this.byName.set(name, object);
    return object;
  }
}
