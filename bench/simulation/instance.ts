import { elapsedMs, type Owner, runAs } from "./clock.ts";
import type { Disk } from "./disk.ts";
import type { ObjectInstance, Step } from "./platform.ts";
import type { storageApi } from "./storage.ts";

const HIBERNATE_AFTER_MS = 10_000;

export type Reply = { readonly value: unknown } | { readonly error: unknown };

/** The object that an instance runs in. */
export interface Host {
  readonly name: string;
  readonly disk: Disk;
  step(kind: Step["kind"]): void;
  kill(): void;
}

const wasReset = (): Error =>
  Object.assign(new Error("The Durable Object was reset."), { retryable: true, durableObjectReset: true });

/** An error loses its class on its way to the caller, and keeps its own properties. */
const asRemote = (error: unknown): Error =>
  Object.assign(new Error((error as Error)?.message, { cause: error }), error, { remote: true });

/** An object's memory and running work, from its constructor until it hibernates or is killed. */
export class Instance implements Owner {
  isAlive = true;
  readonly #host: Host;
  readonly #unanswered = new Set<(reply: Reply) => void>();
  #object: ObjectInstance | undefined;
  #blocking: Promise<unknown> | undefined;
  #work = 0;
  #changedAtMs = elapsedMs();
  #earlierAwakeMs = 0;

  constructor(host: Host) {
    this.#host = host;
  }

  /** The time for which it had an event, a timer or a call under way. That is what is billed. */
  get awakeMs(): number {
    return this.#earlierAwakeMs + (this.#work > 0 ? elapsedMs() - this.#changedAtMs : 0);
  }

  get hasHibernated(): boolean {
    return this.#work === 0 && elapsedMs() - this.#changedAtMs >= HIBERNATE_AFTER_MS;
  }

  /** The `ctx` for its constructor. */
  state(storage: ReturnType<typeof storageApi>): object {
    const { name } = this.#host;
    return {
      id: { name, toString: () => name },
      storage,
      // An object's work goes on without it.
      waitUntil: (work: Promise<unknown>) => void work.catch(() => {}),
      blockConcurrencyWhile: (work: () => Promise<unknown>) => this.#block(work),
      abort: () => {
        if (this.isAlive) this.#host.kill();
        throw wasReset();
      },
    };
  }

  disk(): Disk {
    if (!this.isAlive) throw wasReset();
    return this.#host.disk;
  }

  /** Runs one event. `answer` is called once: when its writes are confirmed, or when the instance dies. */
  handle(
    construct: () => ObjectInstance,
    event: (object: ObjectInstance) => unknown,
    answer: (reply: Reply) => void,
  ): void {
    this.#unanswered.add(answer);
    this.beginWork();
    void runAs(this, async () => {
      let reply: Reply;
      try {
        this.#object ??= construct();
        while (this.#blocking) await this.#blocking;
        if (!this.isAlive) return;
        reply = { value: await event(this.#object) };
      } catch (error) {
        reply = { error: asRemote(error) };
      }
      this.#whenConfirmed(() => {
        this.#host.step("reply");
        this.endWork();
        if (this.#unanswered.delete(answer)) answer(reply);
      });
    });
  }

  end(): void {
    this.#changeWork(-this.#work);
    this.isAlive = false;
    const unanswered = [...this.#unanswered];
    this.#unanswered.clear();
    for (const answer of unanswered) answer({ error: wasReset() });
  }

  beginWork(): void {
    this.#changeWork(1);
  }

  endWork(): void {
    this.#changeWork(-1);
  }

  connect(send: (done: () => void) => void): void {
    // Writes that follow the call with no `await` between are part of the same commit, so it waits for them too.
    queueMicrotask(() =>
      this.#whenConfirmed(() => {
        send(() => {});
        this.#host.step("sent");
      }),
    );
  }

  #whenConfirmed(send: () => void): void {
    if (this.isAlive) this.#host.disk.whenConfirmed(() => this.isAlive && send());
  }

  #block(work: () => Promise<unknown>): Promise<unknown> {
    const result = (async () => work())();
    const blocking = result
      .catch(() => this.isAlive && this.#host.kill())
      .then(() => {
        if (this.#blocking === blocking) this.#blocking = undefined;
      });
    this.#blocking = blocking;
    return result;
  }

  #changeWork(change: number): void {
    if (!this.isAlive) return;
    this.#earlierAwakeMs = this.awakeMs;
    this.#changedAtMs = elapsedMs();
    this.#work += change;
  }
}
