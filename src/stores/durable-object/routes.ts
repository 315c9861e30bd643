import QuickLRU from "quick-lru";
import { childFor, parentOf } from "../placement.ts";
import type { Redirect } from "./messages.ts";

const MAX_SPLITS_KNOWN = 2_000;

/** A home takes over from its legacy shards only when it is called, so it must be asked again. */
const LEGACY_STANDS_MS = 3_000;

/** What a caller has been told about where keys are. It may be out of date: an object answers only for keys that it holds. */
export class Routes {
  readonly #splits = new QuickLRU<string, { fanout: number; upTo: string }>({ maxSize: MAX_SPLITS_KNOWN });
  readonly #legacy = new Map<string, { after: string; untilMs: number }>();

  /** The object below a home that should hold a subject. */
  follow(home: string, subject: string): string {
    let name = home;
    for (let split = this.#splits.get(name); split && subject <= split.upTo; split = this.#splits.get(name))
      name = childFor(subject, name, split.fanout);
    return name;
  }

  isStillInLegacyShard(home: string, subject: string): boolean {
    const legacy = this.#legacy.get(home);
    return legacy !== undefined && subject > legacy.after && Date.now() < legacy.untilMs;
  }

  learn(from: string, redirect: Redirect): void {
    if (redirect.to === "children") this.#splits.set(from, redirect);
    else if (redirect.to === "parent") this.#splits.delete(parentOf(from));
    else if (redirect.to === "home") this.#legacy.clear();
    else this.#legacy.set(from, { after: redirect.after, untilMs: Date.now() + LEGACY_STANDS_MS });
  }
}
