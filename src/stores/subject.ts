/**
 * A subject says whose counter is meant. As text it is `region@namespace~key`, and the first two parts
 * are optional. Stored counters are found by that text, so its form can never change.
 */
export interface Subject {
  /** Under regional placement, a key has a separate count in each region. */
  readonly region?: string;
  /** Likewise in the namespace of a service binding. */
  readonly namespace?: string;
  /** `global`, `ip:` and an address, or `key:` or `keys:` and a hash. Never a secret in clear. */
  readonly key: string;
}

/** The key of every rule that counts all clients together. */
export const GLOBAL_KEY = "global";

export const NAMESPACE = /^[\w-]{1,32}$/;

/** Fits every subject that a request can have, for telling one from other text that an operator types. */
export const SUBJECT = /^(\w+@)?([\w-]{1,32}~)?(global|ip:[\w.:/]{1,50}|keys?:[0-9a-f]{32})$/;

export function parseSubject(text: string): Subject {
  const [, region, namespace, key = ""] = /^(?:(\w+)@)?(?:([\w-]+)~)?(.*)$/s.exec(text) ?? [];
  return { region, namespace, key };
}

export const formatSubject = ({ region, namespace, key }: Subject): string =>
  (region ? `${region}@` : "") + (namespace ? `${namespace}~` : "") + key;

export const addressKey = (client: string): string => `ip:${client}`;

/** The client that an address key names. Undefined for any other key. */
export const addressIn = (key: string): string | undefined =>
  key.startsWith("ip:") ? key.slice(3) : undefined;
