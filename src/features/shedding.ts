import type { Pool } from "../algorithms/adaptive.ts";
import { type Ending, Gauge } from "../algorithms/gauge.ts";
import { type Context, SharedJob } from "../limiter/background.ts";
import { StoreFailure } from "../limiter/health.ts";
import type { StoreClient } from "../limiter/store-client.ts";
import type { Visit } from "../rules/request/visit.ts";
import type { AdaptiveRule } from "../rules/rule-set.ts";
import { GLOBAL_KEY } from "../stores/subject.ts";

/** What one adaptive rule made of a request. */
export interface SheddingVerdict {
  readonly rule: AdaptiveRule;
  /** Under a shadow rule, whether it would have been. */
  readonly isShed: boolean;
}

/** `algorithm: adaptive`: sheds by the shares that the store last gave, and measures the origin for it. */
export class Shedding {
  readonly #client: StoreClient;
  readonly #byRule = new Map<string, { gauge: Gauge; report: SharedJob }>();

  constructor(client: StoreClient) {
    this.#client = client;
  }

  decide(rule: AdaptiveRule, visit: Visit, context: Context): SheddingVerdict {
    const { priorities = [], shadow } = rule.spec;
    const priority = rule.matcher.priorityOf(visit) ?? priorities.length;
    return { rule, isShed: !this.#gaugeFor(rule, context).admits(priority, shadow, this.#client.now()) };
  }

  /** Times a request to the origin. Call the result when it has its answer, or will have none. */
  measure(rule: AdaptiveRule, context: Context): (ending: Ending) => void {
    const end = this.#gaugeFor(rule, context).start(this.#client.now());
    return (ending) => end(ending, this.#client.now());
  }

  /** Any use of a gauge is followed by a report. */
  #gaugeFor(rule: AdaptiveRule, context: Context): Gauge {
    const known = this.#byRule.get(rule.name) ?? {
      gauge: new Gauge(),
      report: new SharedJob(this.#client.now),
    };
    this.#byRule.set(rule.name, known);
    const { gauge, report } = known;
    report.schedule(context, gauge.reportEveryMs, () => this.#report(rule, gauge, context));
    return gauge;
  }

  async #report(rule: AdaptiveRule, gauge: Gauge, context: Context): Promise<void> {
    const client = this.#client;
    const id = `${encodeURIComponent(rule.name)}/adaptive`;
    const operation = {
      kind: "pool",
      subject: GLOBAL_KEY,
      id,
      sample: gauge.takeSample(client.now()),
    } as const;
    const answer = await client.execute(rule, operation, context, { inBackground: true });
    if (answer instanceof StoreFailure) client.logFailure(answer, rule.name, context);
    else gauge.update(answer[0]?.state as Pool, client.now());
  }
}
