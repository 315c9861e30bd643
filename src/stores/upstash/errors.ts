/** Why a command failed, as Upstash or the runtime put it. */
export interface Failure {
  readonly text: string;
  /** The HTTP status, if there was a reply. */
  readonly status?: number;
}

interface Cause {
  readonly pattern: RegExp;
  readonly message: string;
  /** There was too much traffic and the command did not run, so it may be sent again. */
  readonly overloaded: boolean;
}

const THROTTLED = "Upstash is throttling this database.";

// Overload is matched only at the start of a text. Later in one, it may come from a script that partly ran.
const CAUSES: readonly Cause[] = [
  {
    pattern: /^(unauthorized|wrongpass|noauth|noperm)/i,
    message: "Upstash refused the token. Check UPSTASH_REDIS_REST_TOKEN.",
    overloaded: false,
  },
  { pattern: /^your database has been temporarily rate-limited/i, message: THROTTLED, overloaded: true },
  {
    pattern: /^max (concurrent connections|number of clients)/i,
    message: "The Upstash database has too many connections.",
    overloaded: true,
  },
  {
    pattern: /^too many subrequests/i,
    message: "The request has used all the subrequests that Cloudflare allows, so Upstash was not called.",
    overloaded: true,
  },
  // The rest last until someone pays. As overload, they would mean 503 for the rest of the month.
  {
    pattern: /^max (daily )?requests? limit exceeded/i,
    message: "The Upstash plan's quota is spent.",
    overloaded: false,
  },
  {
    pattern: /^this database has been suspended for exceeding the defined budget/i,
    message: "The Upstash database's budget is spent.",
    overloaded: false,
  },
  // A write inside the script raises this one, so the text may begin with the script's position.
  { pattern: /db capacity quota exceeded/i, message: "The Upstash database is full.", overloaded: false },
];

/** An error that is safe to log. Redis's texts may quote a key, so they are cut at the first. */
export function explain({ text, status }: Failure): Error & { readonly overloaded: boolean } {
  const safeText = text.replace(/edgelimit:.*/s, "…").slice(0, 200);
  const { message, overloaded } =
    CAUSES.find(({ pattern }) => pattern.test(safeText.replace(/^ERR /, ""))) ??
    (status === 429
      ? { message: THROTTLED, overloaded: true }
      : { message: `Upstash failed: ${safeText}`, overloaded: false });
  return Object.assign(new Error(message), { overloaded });
}
