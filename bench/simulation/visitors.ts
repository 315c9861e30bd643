import { continentOf } from "../../src/stores/continents.ts";
import { type Continent, continentAt } from "./geography.ts";

export interface Client {
  readonly continent: Continent;
  readonly headers: { readonly "cf-connecting-ip": string };
}

export const anyOf = <T>(choices: readonly T[]): T =>
  choices[Math.floor(Math.random() * choices.length)] as T;

/** Makes up clients, each with an address of its own that lies on its continent. */
export class Clients {
  readonly #taken = new Set<string>();
  readonly #random: () => number;

  constructor(random = () => Math.random()) {
    this.#random = random;
  }

  next(): Client {
    const below = (bound: number): number => Math.floor(this.#random() * bound);
    const continent = continentAt(this.#random());
    for (;;) {
      const address = `${1 + below(223)}.${below(256)}.${below(256)}.${below(256)}`;
      if (continentOf(address) !== continent || this.#taken.has(address)) continue;
      this.#taken.add(address);
      return { continent, headers: { "cf-connecting-ip": address } };
    }
  }

  several(count: number): Client[] {
    return Array.from({ length: count }, () => this.next());
  }
}
