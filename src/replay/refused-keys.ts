import { SHARED_PARTS, valuesFor } from "../rules/keys.ts";
import type { Visit } from "../rules/request/visit.ts";
import type { RuleSpec } from "../rules/schema/rule.ts";
import { TopKeys } from "../runtime/top-keys.ts";
import { addressIn, parseSubject } from "../stores/subject.ts";
import type { LogEntry } from "./formats/format.ts";

const MAX_KEYS_WATCHED = 40_000;
const MAX_KEY_CHARS = 200;

export interface RefusedKey {
  readonly rule: string;
  /** Its value, or where that may be a secret, its hash as the dashboard shows it. */
  readonly key: string;
  refused: number;
  readonly firstAtMs: number;
  lastAtMs: number;
  /** The line of its first refusal. */
  readonly firstLine: number;
}

/** A copy, since a piece of a line would keep the whole chunk of the log that it came in alive. */
const detached = (text: string): string => structuredClone(text);

function readable(subject: string, spec: RuleSpec | undefined, visit: Visit): string {
  const isPublic = ({ kind, name }: RuleSpec["key"][number]): boolean =>
    kind === "ip" || SHARED_PARTS.includes(kind) || (kind === "header" && name === "user-agent");
  const { key } = parseSubject(subject);
  if (addressIn(key) || !spec?.key.every(isPublic)) return addressIn(key) ?? key;
  const values = spec.key.map((part) =>
    part.kind === "ip" ? visit.client : valuesFor(part, spec, visit)[0],
  );
  return values.map((value) => (typeof value === "object" ? value.client : value)).join(" ");
}

/** Who was refused. When the list is full only its busier half stays, so a count can then be too low. */
export class RefusedKeys {
  readonly #keys = new TopKeys<RefusedKey>({
    maxKeys: MAX_KEYS_WATCHED,
    keysKept: MAX_KEYS_WATCHED / 2,
    countOf: ({ refused }) => refused,
  });

  get isExact(): boolean {
    return this.#keys.isExact;
  }

  add(
    rule: string,
    subject: string,
    spec: RuleSpec | undefined,
    visit: Visit,
    { atMs, line }: LogEntry,
  ): void {
    const id = `${subject}\n${rule}`;
    const known = this.#keys.get(id);
    if (known) {
      known.refused++;
      known.lastAtMs = Math.max(known.lastAtMs, atMs);
      return;
    }
    const key = detached(readable(subject, spec, visit).slice(0, MAX_KEY_CHARS));
    this.#keys.add(detached(id), { rule, key, refused: 1, firstAtMs: atMs, lastAtMs: atMs, firstLine: line });
  }

  all(): RefusedKey[] {
    return this.#keys.busiestFirst();
  }
}
