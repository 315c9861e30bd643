import type { Meter } from "./store.ts";

/** Shuts a key out for `forMs` once it has been refused `after` times within `withinMs`. */
export interface Ban {
  /** It leaves out the lengths, so that editing a rule lifts no ban. */
  readonly id: string;
  readonly after: number;
  readonly withinMs: number;
  readonly forMs: number;
}

// A store keeps a ban in two lists of times, which are sliding logs.

const log = (id: string, limit: number, windowMs: number): Meter => ({
  id,
  algorithm: "sliding-log",
  limit,
  windowMs,
  shadow: false,
});

/** The key's recent refusals. The one that earns the ban does not fit. */
export const refusalLog = ({ id, after, withinMs }: Ban): Meter => log(`${id}/strikes`, after - 1, withinMs);

/**
 * The time at which the ban began. With room for one entry, a second ban cannot lengthen the first.
 * With room for none, even a cost of 0 fails while the ban lasts, and so stops the charge that it is sent with.
 */
export const banLog = ({ id, forMs }: Ban, room: 0 | 1): Meter => log(`${id}/ban`, room, forMs);
