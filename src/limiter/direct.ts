import type { Operation, Reading } from "../stores/store.ts";
import type { Carrier } from "./transport.ts";

/** A store in this process answers at once and cannot fail, so it needs no batch, deadline or breaker. */
export const directTo = (apply: (operation: Operation) => Reading[]): Carrier => ({
  send: (_shard, operation) => apply(operation),
  post: (_shard, operation, context, waiter) => waiter(apply(operation), context),
  weigh() {},
  isAmongHeaviest: () => false,
});
