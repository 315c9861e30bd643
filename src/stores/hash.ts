// Stored counters are found by these, so they can never change.

/** FNV-1a: quick, and no defence against chosen input. */
export function quickHash(text: string, seed = 0x811c9dc5): number {
  let value = seed;
  for (let index = 0; index < text.length; index++)
    value = Math.imul(value ^ text.charCodeAt(index), 0x01000193);
  return value;
}

/** Scrambles a 32-bit integer into a fraction in (0, 1]. */
export function toFraction(seed: number): number {
  let value = Math.imul(seed ^ (seed >>> 16), 0x85ebca6b);
  value = Math.imul(value ^ (value >>> 13), 0xc2b2ae35);
  return (((value ^ (value >>> 16)) >>> 0) + 1) / 2 ** 32;
}
