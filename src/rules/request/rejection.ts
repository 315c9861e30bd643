/** A request that is turned away before anything is counted. The message is shown to the client. */
export class Rejection extends Error {
  override readonly name = "Rejection";
  readonly status: 400 | 403 | 408 | 413 | 415 | 503;
  readonly reason: "denied" | "unreadable-key" | "identify-unavailable";

  constructor(status: Rejection["status"], reason: Rejection["reason"], message: string) {
    super(message);
    this.status = status;
    this.reason = reason;
  }
}
