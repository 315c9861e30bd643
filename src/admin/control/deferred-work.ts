/** An idle object loses its memory after 10 s, so whatever it holds there must leave well before that. */
export const DEFER_MS = 5_000;

/** Wakes an object once for all the work that it has put off. A timer would do too, but is billed as awake time. */
export class DeferredWork {
  readonly #storage: DurableObjectStorage;
  #dueAtMs = 0;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
  }

  /** Setting an alarm is billed as a row, so one that is still to come is left alone. */
  schedule(nowMs: number): void {
    if (nowMs < this.#dueAtMs) return;
    this.#dueAtMs = nowMs + DEFER_MS;
    void this.#storage.setAlarm(this.#dueAtMs);
  }

  /** Call as the alarm runs. */
  begin(): void {
    this.#dueAtMs = 0;
  }
}
