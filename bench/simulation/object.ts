import { CounterShard } from "../../src/stores/durable-object/counter-shard.ts";
import { Ceiling } from "../conditions.ts";
import { Alarm } from "./alarm.ts";
import { after, elapsedMs } from "./clock.ts";
import { Disk } from "./disk.ts";
import type { Continent } from "./geography.ts";
import { type Host, Instance, type Reply } from "./instance.ts";
import type { ObjectInstance, Platform, Step } from "./platform.ts";
import { storageApi } from "./storage.ts";
import { noUsage, type Usage } from "./usage.ts";

/** What an object needs of its namespace. */
export interface Surroundings {
  readonly platform: Platform;
  envOn(continent: Continent): object;
  isKilledAt(object: string, kind: Step["kind"]): boolean;
}

/** One Durable Object: a name, a place, a ceiling and a disk, with an instance while it is in memory. */
export class SimulatedObject implements Host {
  readonly name: string;
  readonly continent: Continent;
  readonly disk: Disk;
  lastCalledAtMs = elapsedMs();
  readonly #surroundings: Surroundings;
  readonly #usage = noUsage();
  readonly #ceiling = new Ceiling(elapsedMs);
  readonly #alarm: Alarm;
  #readyAtMs: number | undefined;
  #instance: Instance | undefined;

  constructor(name: string, continent: Continent, surroundings: Surroundings) {
    this.name = name;
    this.continent = continent;
    this.#surroundings = surroundings;
    this.disk = new Disk({
      usage: this.#usage,
      confirmWriteMs: () => surroundings.platform.confirmWriteMs ?? 0,
      beforeCommit: () => this.step("unconfirmed"),
      afterCommit: () => this.step("confirmed"),
      onAlarmChanged: () => this.#alarm.schedule(),
    });
    this.#alarm = new Alarm(this.disk, this.#usage, (done) =>
      this.#handle(
        "alarm",
        (object) => object.alarm?.(),
        (reply) => done("value" in reply),
      ),
    );
  }

  get usage(): Usage {
    return { ...this.#usage, awakeMs: this.#usage.awakeMs + (this.#instance?.awakeMs ?? 0) };
  }

  get holdsStorage(): boolean {
    return this.disk.alarmAtMs !== null || this.disk.tables.length > 0;
  }

  /** Takes a call that has just arrived. */
  receive(message: string, answer: (reply: Reply) => void): void {
    const { platform } = this.#surroundings;
    this.#readyAtMs ??= elapsedMs() + (platform.firstUseMs ?? 0);
    if (elapsedMs() < this.#readyAtMs) {
      after(this.#readyAtMs - elapsedMs(), () => this.receive(message, answer));
      return;
    }
    this.#usage.calls++;
    this.lastCalledAtMs = elapsedMs();
    this.#ceiling.admit(platform).then(
      () => this.#execute(message, answer),
      (error) => {
        this.#usage.overloadedCalls++;
        answer({ error });
      },
    );
  }

  step(kind: Step["kind"]): void {
    if (this.#surroundings.isKilledAt(this.name, kind)) this.kill();
  }

  /** Loses its memory, its running work and its unconfirmed writes. Callers that wait get an error. */
  kill(): void {
    this.disk.loseUnconfirmed();
    this.#dropInstance();
  }

  #execute(message: string, answer: (reply: Reply) => void): void {
    const { platform } = this.#surroundings;
    const execute = (object: ObjectInstance): unknown => {
      const { writes } = this.disk;
      const charge = (): void => {
        if (this.disk.writes > writes) this.#ceiling.chargeWrite(platform);
      };
      const result = object.execute(message);
      // A handler that waits is charged for any write meanwhile, even if another call made it.
      if (result instanceof Promise && this.disk.writes === writes) result.then(charge, charge);
      else charge();
      return result;
    };
    this.#handle("call", execute, (reply) => {
      if (!platform.evictions || "error" in reply || Math.random() >= platform.evictions)
        return answer(reply);
      this.kill();
      answer({ error: Object.assign(new Error("The Durable Object was evicted."), { retryable: true }) });
    });
  }

  #handle(
    kind: "call" | "alarm",
    event: (object: ObjectInstance) => unknown,
    answer: (reply: Reply) => void,
  ): void {
    if (this.#instance?.hasHibernated) this.#dropInstance();
    this.#instance ??= new Instance(this);
    const instance = this.#instance;
    const unlessKilled = (object: ObjectInstance): unknown => {
      this.step(kind);
      return instance.isAlive ? event(object) : undefined;
    };
    instance.handle(() => this.#construct(instance), unlessKilled, answer);
  }

  #construct(instance: Instance): ObjectInstance {
    const { objectClass = CounterShard } = this.#surroundings.platform;
    const ctx = instance.state(storageApi(() => instance.disk(), this.#alarm));
    return new objectClass(ctx as never, this.#surroundings.envOn(this.continent) as never);
  }

  #dropInstance(): void {
    const instance = this.#instance;
    this.#instance = undefined;
    this.#usage.awakeMs += instance?.awakeMs ?? 0;
    instance?.end();
  }
}
