import type { Usage } from "../simulation/usage.ts";
import type { Arrival } from "./overlay.ts";

export interface Verdict {
  readonly admitted: boolean;
  /** The store did not answer, so a failure policy decided. */
  readonly degraded: boolean;
}

/** A limiter in the simulated world. */
export interface System {
  /** Resolves to undefined if the request is killed first. */
  decide(arrival: Arrival): Promise<Verdict | undefined>;
  /** Since the start of the run. */
  usage(): Usage;
  /** The Redis commands since the start of the run. Where there are any, they are all that is billed. */
  commands?(): number;
}
