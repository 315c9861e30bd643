// The simulation loads the product's Workers code under Node. The two sets of global types conflict, so
// only the names that this code needs are declared here.

type DurableObjectNamespace<T> = {
  getByName(name: string, options?: { locationHint?: string }): RemoteMethods<T>;
  jurisdiction(name: string): DurableObjectNamespace<T>;
};
type DurableObjectStub<T> = RemoteMethods<T>;
type RemoteMethods<T> = {
  [Name in keyof T]: T[Name] extends (...values: infer Values) => infer Result
    ? (...values: Values) => Promise<Awaited<Result>>
    : never;
};
type AnalyticsEngineDataset = import("@cloudflare/workers-types/index.ts").AnalyticsEngineDataset;
type DurableObjectState = import("@cloudflare/workers-types/index.ts").DurableObjectState;
type DurableObjectStorage = import("@cloudflare/workers-types/index.ts").DurableObjectStorage;
type Fetcher = import("@cloudflare/workers-types/index.ts").Fetcher;
type SqlStorage = import("@cloudflare/workers-types/index.ts").SqlStorage;
type SqlStorageValue = import("@cloudflare/workers-types/index.ts").SqlStorageValue;
type WorkerVersionMetadata = import("@cloudflare/workers-types/index.ts").WorkerVersionMetadata;

declare module "crypto" {
  namespace webcrypto {
    interface SubtleCrypto {
      timingSafeEqual(a: Uint8Array, b: Uint8Array): boolean;
    }
  }
}

declare module "cloudflare:workers" {
  export class DurableObject<Env> {
    protected ctx: DurableObjectState;
    protected env: Env;
    constructor(ctx: DurableObjectState, env: Env);
    alarm?(): void | Promise<void>;
  }
}
