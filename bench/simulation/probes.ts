import { peakUse } from "./peak-use.ts";
import { QUOTA, shippedLimit } from "./site-rules.ts";
import { anyOf, type Client, type Clients } from "./visitors.ts";
import { type Answer, arrivals, type World } from "./world.ts";

const ASSETS = Array.from({ length: 9 }, (_, index) => `/assets/${index}.js`);
const PER_SECOND = { views: 10, logins: 10, quotas: 20 };

/** A few clients whose right answers are known, sent among the other traffic. */
export class Probes {
  readonly #world: World;
  readonly #clients: Clients;
  readonly #onAnswer: (answer: Answer) => void;
  readonly #spentKeys: string[] = [];
  readonly #logins = new Map<Client, Answer[]>();
  readonly #counts = { quotasOver: 0, views: 0, views429: 0, views503: 0 };
  #keysMade = 0;

  constructor(world: World, clients: Clients, onAnswer: (answer: Answer) => void = () => {}) {
    this.#world = world;
    this.#clients = clients;
    this.#onAnswer = onAnswer;
  }

  /** A view counts under a status if any of its ten requests got that. */
  get figures() {
    const login = shippedLimit("login");
    const excesses = [...this.#logins.values()].map((admitted) => peakUse(admitted, login) - login.limit);
    return { loginsOver: Math.max(0, ...excesses), ...this.#counts };
  }

  get targets(): Record<string, boolean> {
    const { loginsOver, quotasOver, views429 } = this.figures;
    return {
      "logins are never over": loginsOver === 0,
      "quotas are never over": quotasOver === 0,
      "no honest view gets 429": views429 === 0,
    };
  }

  /** Spends each on one isolate, so that the others can learn of it only from the store. */
  async spendQuotas(count: number): Promise<void> {
    await Promise.all(this.#clients.several(count).map((client) => this.#spendQuota(client)));
  }

  /** Each run adds an address that tries to log in, so that one begins with its whole limit. */
  async run(seconds: number, rateFactor = 1): Promise<void> {
    this.#logins.set(this.#clients.next(), []);
    const guessers = [...this.#logins.keys()];
    await Promise.all([
      arrivals(seconds, PER_SECOND.views * rateFactor, () => this.#viewPage()),
      arrivals(seconds, PER_SECOND.quotas * rateFactor, () => this.#useSpentQuota()),
      ...guessers.map((client) =>
        arrivals(seconds, PER_SECOND.logins * rateFactor, () => this.#logIn(client)),
      ),
    ]);
  }

  async #spendQuota(client: Client): Promise<void> {
    const key = `customer-${this.#keysMade++}`;
    const isolate = this.#world.pickIsolate(client.continent);
    const visitor = { path: "/api/items", headers: { ...client.headers, "x-api-key": key } };
    let admitted = 0;
    for (let attempt = 0; attempt < 3 * QUOTA.limit; attempt++) {
      const answer = await this.#world.send(isolate, visitor);
      if (answer?.admitted && ++admitted > QUOTA.limit) this.#counts.quotasOver++;
      if (admitted > QUOTA.limit || (answer?.status === 429 && !answer.degraded)) {
        this.#spentKeys.push(key);
        return;
      }
    }
    throw new Error(`The quota of ${key} could not be spent.`);
  }

  async #useSpentQuota(): Promise<void> {
    const { continent, headers } = this.#clients.next();
    const withKey = { ...headers, "x-api-key": anyOf(this.#spentKeys) };
    const answer = await this.#send(this.#world.pickIsolate(continent), withKey, "/api/items");
    if (answer?.admitted) this.#counts.quotasOver++;
  }

  async #logIn(client: Client): Promise<void> {
    const answer = await this.#send(this.#world.pickIsolate(), client.headers, "/login", "POST");
    if (answer?.admitted) this.#logins.get(client)?.push(answer);
  }

  async #viewPage(): Promise<void> {
    const { continent, headers } = this.#clients.next();
    const isolate = this.#world.pickIsolate(continent);
    const page = await this.#send(isolate, headers, "/");
    const paths = page?.admitted ? ASSETS : [];
    const answers = [page, ...(await Promise.all(paths.map((path) => this.#send(isolate, headers, path))))];
    this.#counts.views++;
    if (answers.some((answer) => answer?.status === 429)) this.#counts.views429++;
    if (answers.some((answer) => answer?.status === 503)) this.#counts.views503++;
  }

  async #send(isolate: number, headers: Answer["headers"], path: string, method = "GET") {
    const answer = await this.#world.send(isolate, { headers, path, method });
    if (answer) this.#onAnswer(answer);
    return answer;
  }
}
