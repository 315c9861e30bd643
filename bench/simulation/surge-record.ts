import { elapsedMs } from "./clock.ts";
import { percent } from "./outcome.ts";
import { type Admission, peakUse } from "./peak-use.ts";
import { shippedLimit } from "./site-rules.ts";
import type { Answer } from "./world.ts";

/** The time that a step is given to settle. */
export const GRACE_SECONDS = 10;

/** Folds the answers to requests that are sent after a surge begins. */
export class SurgeRecord {
  #beganAtMs = Number.POSITIVE_INFINITY;
  #answers = 0;
  #degraded = 0;
  #lastDegradedMs = 0;
  readonly #lateAdmissions = new Map<string | undefined, Admission[]>();

  begin(): void {
    this.#beganAtMs = elapsedMs();
  }

  add({ atMs, waitedMs, degraded }: Answer): void {
    if (atMs - waitedMs < this.#beganAtMs) return;
    this.#answers++;
    if (!degraded) return;
    this.#degraded++;
    this.#lastDegradedMs = atMs - this.#beganAtMs;
  }

  /** For a request that the `per-ip` rule counts. */
  addCounted(answer: Answer): void {
    const { atMs, waitedMs, admitted, headers } = answer;
    this.add(answer);
    if (!admitted || atMs - waitedMs < this.#beganAtMs + GRACE_SECONDS * 1_000) return;
    const address = headers["cf-connecting-ip"];
    const admission = { atMs, waitedMs };
    if (!this.#lateAdmissions.get(address)?.push(admission)) this.#lateAdmissions.set(address, [admission]);
  }

  get figures() {
    const perIp = shippedLimit("per-ip");
    const peaks = this.#lateAdmissions.values().map((admissions) => peakUse(admissions, perIp));
    return {
      lastDegradedSeconds: this.#lastDegradedMs / 1_000,
      degradedPercent: percent(this.#degraded, this.#answers),
      /** The most that an address got after the grace, as a share of its limit. */
      topAddressPercent: percent(
        peaks.reduce((most, peak) => Math.max(most, peak), 0),
        perIp.limit,
      ),
    };
  }
}
