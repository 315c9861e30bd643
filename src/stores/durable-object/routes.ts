import QuickLRU from "quick-lru";
import { childFor, parentOf } from "../placement.ts";
import { FIRST, type Redirect } from "./messages.ts";

const MAX_SPLITS_KNOWN = 2_000;

/** A home takes over from its legacy shards only when it is called, so it must be asked again. */
const LEGACY_STANDS_MS = 3_000;

/** What a caller has been told about where keys are. It may be out of date: an object answers only for keys that it holds. */
export class Routes {
  readonly #splits = new QuickLRU<string, { fanout: number; upTo: string }>({ maxSize: MAX_SPLITS_KNOWN });
  readonly #legacy = new Map<string, { after: string; untilMs: number }>();
  /** For each legacy shard, the last subject that it no longer serves. */
  readonly #leftUpTo = new Map<string, string>();

  /** The object below a home that should hold a subject. */
  follow(home: string, subject: string): string {
    let name = home;
    for (let split = this.#splits.get(name); split && subject <= split.upTo; split = this.#splits.get(name))
      name = childFor(subject, name, split.fanout);
    return name;
  }

  mayBeInLegacyShard(home: string, subject: string): boolean {
    const legacy = this.#legacy.get(home);
    return legacy !== undefined && subject > legacy.after && Date.now() < legacy.untilMs;
  }

  hasLeft(legacyShard: string, subject: string): boolean {
    return subject <= (this.#leftUpTo.get(legacyShard) ?? FIRST);
  }

  learn(from: string, redirect: Redirect): void {
    this.#legacy.delete(from);
    if (redirect.to === "children") this.#splits.set(from, redirect);
    else if (redirect.to === "parent") this.#splits.delete(parentOf(from));
    else if (redirect.to === "home") this.#leftUpTo.set(from, redirect.upTo);
    else this.#legacy.set(from, { after: redirect.after, untilMs: Date.now() + LEGACY_STANDS_MS });
  }
}
