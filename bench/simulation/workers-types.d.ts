// The simulation loads the product's Workers code under Node. The two sets of global types conflict, so
// only the names that this code needs are declared here.

type DurableObjectNamespace<T> = {
  getByName(name: string, options?: { locationHint?: string }): RemoteMethods<T>;
  jurisdiction(name: string): DurableObjectNamespace<T>;
};
type RemoteMethods<T> = {
  [Name in keyof T]: T[Name] extends (...values: infer Values) => infer Result
    ? (...values: Values) => Promise<Awaited<Result>>
    : never;
};
type DurableObjectState = import("@cloudflare/workers-types/index.ts").DurableObjectState;
type DurableObjectStorage = import("@cloudflare/workers-types/index.ts").DurableObjectStorage;
type Fetcher = import("@cloudflare/workers-types/index.ts").Fetcher;
type SqlStorage = import("@cloudflare/workers-types/index.ts").SqlStorage;
type SqlStorageValue = import("@cloudflare/workers-types/index.ts").SqlStorageValue;

declare module "cloudflare:workers" {
  export class DurableObject<Env> {
    protected ctx: DurableObjectState;
    protected env: Env;
    constructor(ctx: DurableObjectState, env: Env);
    alarm?(): void | Promise<void>;
  }
}
