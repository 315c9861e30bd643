import type { ScenarioOptions } from "./outcome.ts";
import { PRODUCTION } from "./platform.ts";
import { Probes } from "./probes.ts";
import { SITE_RULES } from "./site-rules.ts";
import { SurgeRecord } from "./surge-record.ts";
import { anyOf, type Client, Clients } from "./visitors.ts";
import { arrivals, inWorld, type World } from "./world.ts";

const CALM_PER_SECOND = 100;
/** In calm times the probes must not outnumber the crowd. */
const CALM_PROBE_FACTOR = 0.2;

export interface SiteOptions extends ScenarioOptions {
  /** How many addresses a surge comes from. Calm traffic always comes from many. */
  readonly addresses?: number;
  /** Each request of a surge carries an API key that was never seen before. */
  readonly inventsKeys?: boolean;
  readonly spentQuotas?: number;
  /** What stands beside the rules in their file, such as `shards`. */
  readonly settings?: object;
}

/** A site with the shipped rules and a quota, its crowd of visitors, and the probes among them. */
export class Site {
  readonly world: World;
  readonly probes: Probes;
  readonly record = new SurgeRecord();
  /** The requests of the crowd and the probes that have been answered. */
  answered = 0;
  readonly #regulars: Client[];
  readonly #surging: Client[];
  readonly #inventsKeys: boolean;
  #keysInvented = 0;

  constructor(world: World, { addresses = 50_000, inventsKeys = false }: SiteOptions) {
    const clients = new Clients();
    this.world = world;
    this.probes = new Probes(world, clients, (answer) => {
      this.answered++;
      this.record.add(answer);
    });
    this.#regulars = clients.several(5_000);
    this.#surging = clients.several(addresses);
    this.#inventsKeys = inventsKeys;
  }

  async calm(seconds: number, probeFactor = CALM_PROBE_FACTOR): Promise<void> {
    await Promise.all([
      this.probes.run(seconds, probeFactor),
      arrivals(seconds, CALM_PER_SECOND, () => this.#visit(anyOf(this.#regulars), false)),
    ]);
  }

  async surge(seconds: number, perSecond: number, rampSeconds = 0): Promise<void> {
    const rate = (second: number): number =>
      second < rampSeconds
        ? CALM_PER_SECOND + ((perSecond - CALM_PER_SECOND) * second) / rampSeconds
        : perSecond;
    this.record.begin();
    await Promise.all([
      this.probes.run(seconds),
      arrivals(seconds, rate, () => this.#visit(anyOf(this.#surging), this.#inventsKeys)),
    ]);
  }

  async #visit({ continent, headers }: Client, inventsKey: boolean): Promise<void> {
    const visitor = inventsKey
      ? { path: "/api/items", headers: { ...headers, "x-api-key": `invented-${this.#keysInvented++}` } }
      : { headers };
    const answer = await this.world.send(this.world.pickIsolate(continent), visitor);
    if (!answer) return;
    this.answered++;
    this.record.addCounted(answer);
  }
}

/** Runs `script` on a site in production's conditions, once its quotas have been spent. */
export function onSite<T>(options: SiteOptions, script: (site: Site) => Promise<T>): Promise<T> {
  const rules = { ...SITE_RULES, ...options.settings };
  return inWorld({ ...PRODUCTION, isolates: 300, ...options, rules }, async (world) => {
    const site = new Site(world, options);
    await site.probes.spendQuotas(options.spentQuotas ?? 40);
    return script(site);
  });
}
