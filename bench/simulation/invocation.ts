import { after, cancel, type Owner, runAs, type Timer } from "./clock.ts";

const WAIT_UNTIL_MS = 30_000;
/** The Free plan's cap on calls to Cloudflare's services. */
const MAX_SUBREQUESTS = 1_000;
const MAX_CONNECTIONS = 6;

/** How many requests met each of the platform's limits. Being killed is not among them. */
export interface Violations {
  /** A timer or a call was not under `waitUntil`, and ended with the request. */
  cutOffAtResponse: number;
  cutOffAfter30s: number;
  tooManySubrequests: number;
  /** A call had to wait, because six were open. */
  queuedForConnection: number;
  /** A promise that was handed to `waitUntil` rejected. */
  failedInBackground: number;
}

export const noViolations = (): Violations => ({
  cutOffAtResponse: 0,
  cutOffAfter30s: 0,
  tooManySubrequests: 0,
  queuedForConnection: 0,
  failedInBackground: 0,
});

/** One request in a Worker, under the platform's limits. It is also the request's `ctx`. */
export class Invocation implements Owner {
  isAlive = true;
  readonly #isolate: Set<Invocation>;
  readonly #violations: Violations;
  #counted: Set<keyof Violations> | undefined;
  #wasStopped = false;
  #hasResponded = false;
  #onKilled: (() => void) | undefined;
  #cutOff: Timer | undefined;
  #backgroundPromises = 0;
  #timersAndCalls = 0;
  #subrequests = 0;
  #connections = 0;
  #waitingCalls: (() => void)[] | undefined;

  /** `isolate` holds the requests that are alive in it. */
  constructor(isolate: Set<Invocation>, violations: Violations) {
    this.#isolate = isolate.add(this);
    this.#violations = violations;
  }

  /** Resolves to the handler's response, or to undefined if the request is killed first. */
  run<T>(handler: () => T | Promise<T>): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      this.#onKilled = () => resolve(undefined);
      void runAs(this, async () => {
        try {
          resolve(await handler());
        } catch (error) {
          reject(error);
        }
        this.#respond();
      });
    });
  }

  waitUntil(work: Promise<unknown>): void {
    this.#backgroundPromises++;
    const settle = (): void => {
      if (--this.#backgroundPromises === 0 && this.#hasResponded) this.#finish();
    };
    work.then(settle, () => {
      this.#count("failedInBackground");
      settle();
    });
  }

  /** Its timers never fire and its calls are never answered, so it cannot clean up. */
  kill(): void {
    this.#wasStopped = true;
    this.#end();
    this.#onKilled?.();
  }

  beginWork(): void {
    this.#timersAndCalls++;
    if (!this.isAlive && !this.#wasStopped) this.#count("cutOffAtResponse");
  }

  endWork(): void {
    this.#timersAndCalls--;
  }

  connect(send: (done: () => void) => void): void {
    if (++this.#subrequests > MAX_SUBREQUESTS) {
      this.#count("tooManySubrequests");
      throw new Error("Too many subrequests.");
    }
    const open = (): void => {
      this.#connections++;
      send(() => {
        this.#connections--;
        if (this.isAlive) this.#waitingCalls?.shift()?.();
      });
    };
    if (this.#connections < MAX_CONNECTIONS) {
      open();
    } else {
      this.#count("queuedForConnection");
      this.#waitingCalls ??= [];
      this.#waitingCalls.push(open);
    }
  }

  #respond(): void {
    this.#hasResponded = true;
    if (this.#backgroundPromises === 0) {
      this.#finish();
    } else if (this.isAlive) {
      this.#cutOff = after(WAIT_UNTIL_MS, () => {
        this.#count("cutOffAfter30s");
        this.kill();
      });
    }
  }

  #finish(): void {
    if (this.isAlive && this.#timersAndCalls > 0) this.#count("cutOffAtResponse");
    this.#end();
  }

  #end(): void {
    this.isAlive = false;
    this.#isolate.delete(this);
    cancel(this.#cutOff);
  }

  #count(violation: keyof Violations): void {
    this.#counted ??= new Set();
    if (!this.#counted.has(violation)) this.#violations[violation]++;
    this.#counted.add(violation);
  }
}
