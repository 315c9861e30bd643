import { SUBJECT } from "../stores/subject.ts";

/** What the numbers show is a subject. Anything else that an operator types is a key, as a client sends it. */
export const keyOrSubject = (parts: readonly string[]): object =>
  parts.length === 1 && SUBJECT.test(parts[0] as string) ? { subject: parts[0] } : { key: parts };
