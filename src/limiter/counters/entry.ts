import type { CountingRule } from "../check.ts";
import type { StoreClient } from "../store-client.ts";
import { Borrower } from "./borrower.ts";
import { type Consistency, EXACT, together } from "./consistency.ts";
import { Eventual } from "./eventual.ts";
import { Fallback } from "./fallback.ts";
import { Leased } from "./leased.ts";
import { Refusals } from "./refusals.ts";

/** All that an isolate keeps about one counter. It outlasts a change of the rule's consistency, so a loan is still repaid. */
export class Entry {
  readonly refusals = new Refusals();
  readonly fallback: Fallback;
  borrower: Borrower | undefined;
  readonly #client: StoreClient;
  #leased: Leased | undefined;
  #both: Consistency | undefined;
  #eventual: Eventual | undefined;

  constructor(client: StoreClient, localShare: number) {
    this.#client = client;
    this.fallback = new Fallback(localShare, client.now);
  }

  consistencyFor({ consistency, lending }: CountingRule): Consistency {
    if (consistency === "exact") return EXACT;
    if (consistency === "eventual") {
      this.#eventual ??= new Eventual(this.#client, this.fallback);
      return this.#eventual;
    }
    this.borrower ??= new Borrower(this.#client);
    if (lending === "loans") return this.borrower;
    this.#leased ??= new Leased(this.#client, this.fallback);
    if (lending === "leases") return this.#leased;
    this.#both ??= together(this.borrower, this.#leased);
    return this.#both;
  }

  /** The counter has been reset, so nothing held here may be sent to the store. */
  discard(): void {
    for (const held of [this.borrower, this.#leased, this.#eventual]) held?.discard();
  }
}
