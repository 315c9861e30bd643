import { after, cancel, type Timer } from "./clock.ts";
import type { Disk } from "./disk.ts";
import type { AlarmApi } from "./storage.ts";
import type { Usage } from "./usage.ts";

const FIRST_RETRY_MS = 2_000;
const MAX_RETRIES = 6;

/** Fires an object's alarm at least once, and tries again after a handler that throws or is killed. */
export class Alarm implements AlarmApi {
  readonly #disk: Disk;
  readonly #usage: Usage;
  readonly #runHandler: (done: (succeeded: boolean) => void) => void;
  #timer: Timer | undefined;
  #isRunning = false;
  #wasSetWhileRunning = false;
  #failures = 0;

  constructor(disk: Disk, usage: Usage, runHandler: (done: (succeeded: boolean) => void) => void) {
    this.#disk = disk;
    this.#usage = usage;
    this.#runHandler = runHandler;
  }

  get(): number | null {
    return this.#isRunning && !this.#wasSetWhileRunning ? null : this.#disk.alarmAtMs;
  }

  set(atMs: number | null): void {
    if (atMs !== null && !(atMs > 0 && Number.isFinite(atMs))) throw new TypeError(`Invalid alarm: ${atMs}.`);
    this.#usage.alarmsSet++;
    this.#wasSetWhileRunning = true;
    this.#disk.setAlarm(atMs);
  }

  /** Follows the time that is on disk. */
  schedule(): void {
    cancel(this.#timer);
    const atMs = this.#disk.alarmAtMs;
    if (atMs === null || this.#isRunning) return;
    const backoffMs = this.#failures > 0 ? FIRST_RETRY_MS * 2 ** (this.#failures - 1) : 0;
    this.#timer = after(Math.max(atMs - Date.now(), backoffMs), () => this.#fire());
  }

  #fire(): void {
    const firedAtMs = this.#disk.alarmAtMs;
    this.#usage.alarmsRun++;
    this.#isRunning = true;
    this.#wasSetWhileRunning = false;
    this.#runHandler((succeeded) => {
      this.#isRunning = false;
      const isReplaced = this.#disk.alarmAtMs !== firedAtMs || (succeeded && this.#wasSetWhileRunning);
      const isOver = succeeded || isReplaced || this.#failures === MAX_RETRIES;
      this.#failures = isOver ? 0 : this.#failures + 1;
      if (isOver && !isReplaced) this.#disk.setAlarm(null);
      else this.schedule();
    });
  }
}
