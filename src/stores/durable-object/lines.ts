/**
 * A stored record is one line of text, `key <tab> expiry <tab> JSON`, and a row holds many lines.
 * Keys are printable ASCII, so lines sort as their keys do, in JavaScript and in SQLite alike.
 * Finding one record in a row is a substring search: nothing else in the row is parsed.
 */

export const toLine = (key: string, expiresAtMs: number, json: string): string =>
  `${key}\t${expiresAtMs}\t${json}\n`;

export const keyOf = (line: string): string => line.slice(0, line.indexOf("\t"));

export const subjectOf = (line: string): string => line.slice(0, line.indexOf(" "));

/** Sorts after every key of `subject`, and before every key of a later subject. */
export const endOfSubject = (subject: string): string => `${subject}!`;

/** A stored expiry may have an exponent, as in 6e+21, which `parseInt` would read as 6. */
export const expiryOf = (line: string): number => Number.parseFloat(line.slice(line.indexOf("\t") + 1));

export const jsonOf = (line: string): string => line.slice(line.lastIndexOf("\t") + 1);

/** When the record last changed, if it says so. */
export const atMsOf = (line: string): number | undefined => JSON.parse(jsonOf(line))?.atMs;

export const splitLines = (text: string): string[] => text.match(/[^\n]+\n/g) ?? [];

function startOf(text: string, key: string): number {
  if (text.startsWith(`${key}\t`)) return 0;
  const before = text.indexOf(`\n${key}\t`);
  return before < 0 ? -1 : before + 1;
}

export function findLine(text: string, key: string): string | undefined {
  const start = startOf(text, key);
  return start < 0 ? undefined : text.slice(start, text.indexOf("\n", start) + 1);
}

/** Each line takes the place of its key's, and the rest go at the end. No two of them have the same key. */
export function withLines(text: string, lines: readonly string[]): string {
  let kept = text;
  let added = "";
  for (const line of lines) {
    const start = startOf(kept, keyOf(line));
    if (start < 0) added += line;
    else kept = kept.slice(0, start) + line + kept.slice(kept.indexOf("\n", start) + 1);
  }
  return kept + added;
}

/** Infinity if there are no lines. Neighbours tend to expire together, and a repeat is not parsed again. */
export function firstExpiryIn(text: string): number {
  let firstMs = Number.POSITIVE_INFINITY;
  let last = "";
  for (let tab = text.indexOf("\t"); tab >= 0; ) {
    const nextTab = text.indexOf("\t", tab + 1);
    const written = text.slice(tab + 1, nextTab);
    if (written !== last) firstMs = Math.min(firstMs, Number.parseFloat(written));
    last = written;
    tab = text.indexOf("\t", nextTab + 1);
  }
  return firstMs;
}
