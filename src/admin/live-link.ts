import { readStoredRules } from "../config/rules-file.ts";
import { type Context, SharedJob } from "../limiter/background.ts";
import { sha256Hex } from "../rules/digest.ts";
import type { Deployment, Link } from "../runtime/deployment.ts";
import { type AdminBindings, controlObject } from "./control/control-plane.ts";
import {
  CONTROL_PROTOCOL,
  type Deploy,
  PRIMARY,
  type Snapshot,
  type Sync,
  type SyncReply,
} from "./control/messages.ts";
import { type Counts, NO_COUNTS } from "./stats/counts.ts";
import { writeToAnalytics } from "./stats/exporters.ts";
import { Tally } from "./stats/tally.ts";

const SYNC_EVERY_MS = 3_000;

/** With the relay's lag, rules of this age are at the edge of the promised 10 s, so a request waits for newer. */
const STALE_AFTER_MS = 8_000;

const LOAD_DEADLINE_MS = 1_000;
const DEFAULT_RELAYS = 8;

/** One isolate's line to the control plane. Each call takes its counts out and brings back any change. */
export class LiveLink implements Link {
  readonly observer = new Tally();
  readonly #deployment: Deployment;
  readonly #env: AdminBindings;
  readonly #deploy: Deploy;
  readonly #source: string;
  readonly #relay: string;
  #revision = 0;
  #sourceInForce: string;
  #syncedAtMs = Number.NEGATIVE_INFINITY;
  readonly #loading = new SharedJob(() => Date.now());
  readonly #nextSync = new SharedJob(() => Date.now());

  constructor(deployment: Deployment, env: AdminBindings, source: string) {
    this.#deployment = deployment;
    this.#env = env;
    this.#source = this.#sourceInForce = source;
    this.#deploy = { hash: sha256Hex(source), atMs: Date.parse(env.VERSION?.timestamp ?? "") || 0 };
    this.#relay = `relay/${Math.floor(Math.random() * (Number(env.CONTROL_RELAYS) || DEFAULT_RELAYS))}`;
  }

  refresh(context: Context): Promise<void> | undefined {
    if (this.#env.ADMIN_TOKEN && Date.now() - this.#syncedAtMs > STALE_AFTER_MS)
      this.#loading.run(context, LOAD_DEADLINE_MS, () => this.#sync(context));
    // Never at once, so that the call carries this request's own decision.
    const waitMs = Math.max(SYNC_EVERY_MS / 3, this.#syncedAtMs + SYNC_EVERY_MS - Date.now());
    this.#nextSync.schedule(context, waitMs, () => this.#sync(context));
    return this.#loading.finished();
  }

  /** Goes past the relay, so that an operator always acts on the latest. Throws if the primary cannot be reached. */
  async catchUp(context: Context): Promise<void> {
    await this.#exchange((sync) => controlObject(this.#env, PRIMARY).sync(sync), NO_COUNTS, context);
  }

  /** If it fails, the rules in force stay, and the counts are lost. */
  async #sync(context: Context): Promise<void> {
    this.#syncedAtMs = Date.now();
    const counts = this.observer.take();
    try {
      if (this.#env.ANALYTICS) writeToAnalytics(this.#env.ANALYTICS, counts);
      if (this.#env.ADMIN_TOKEN)
        await this.#exchange((sync) => controlObject(this.#env, this.#relay).relay(sync), counts, context);
    } catch (error) {
      this.#deployment.log.record({ event: "sync-failed", detail: (error as Error).message }, context);
    }
  }

  async #exchange(call: (sync: Sync) => Promise<unknown>, counts: Counts, context: Context): Promise<void> {
    const sync = { protocol: CONTROL_PROTOCOL, deploy: this.#deploy, revision: this.#revision, counts };
    let reply = (await call(sync)) as SyncReply;
    if (reply === "send-source") {
      reply = (await call({
        ...sync,
        counts: NO_COUNTS,
        deploy: { ...this.#deploy, source: this.#source },
      })) as SyncReply;
    }
    if (typeof reply === "object" && reply.revision > this.#revision) this.#adopt(reply, context);
  }

  #adopt({ revision, version, source, deployHashes, exceptions }: Snapshot, context: Context): void {
    this.#revision = revision;
    const isNews = source !== this.#sourceInForce && deployHashes.includes(this.#deploy.hash);
    try {
      if (isNews) {
        this.#deployment.replace(readStoredRules(source, `rules version ${version}`));
        this.#sourceInForce = source;
      }
    } catch (error) {
      this.#deployment.log.record({ event: "misconfigured", detail: (error as Error).message }, context);
    }
    this.#deployment.setExceptions(exceptions);
  }
}
