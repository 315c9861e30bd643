import { compileGlob } from "../../rules/glob.ts";
import type { DescriptorSpec, EnvoyFile } from "./schema.ts";

export interface Entry {
  readonly key: string;
  readonly value: string;
}

interface Branch {
  readonly spec: DescriptorSpec;
  readonly below: Level;
}

/** One list of descriptors, indexed for look-up. */
export class Level {
  /** By key and then value. A descriptor with no value is under the empty one. */
  readonly #exact = new Map<string, Map<string, Branch>>();
  readonly #wildcards: (Branch & { readonly fits: (value: string) => boolean })[] = [];

  add(
    file: EnvoyFile,
    specs: readonly DescriptorSpec[] = [],
    path: readonly unknown[] = [],
    name = file.domain,
  ): void {
    for (const [index, spec] of specs.entries()) {
      const { key, value = "" } = spec;
      const here = [...path, "descriptors", index];
      const fullName = `${name}.${labelOf(key, value)}`;
      const byValue = this.#exact.get(key) ?? new Map<string, Branch>();
      if (byValue.has(value))
        throw file.errorAt(
          here,
          `${JSON.stringify(fullName)} is a duplicate: an earlier descriptor has the same key and value`,
        );
      const branch = { spec, below: new Level() };
      branch.below.add(file, spec.descriptors, here, fullName);
      this.#exact.set(key, byValue.set(value, branch));
      if (value.includes("*")) this.#wildcards.push({ ...branch, fits: compileGlob(value) });
    }
  }

  /**
   * The descriptor that each entry meets, as far as there is one. At each level the exact value comes first,
   * then the first wildcard that fits, then the bare key, and there is no going back.
   */
  follow([entry, ...rest]: readonly Entry[]): DescriptorSpec[] {
    if (!entry) return [];
    const byValue = this.#exact.get(entry.key);
    const branch =
      (entry.value === "" ? undefined : byValue?.get(entry.value)) ??
      this.#wildcards.find(({ spec, fits }) => spec.key === entry.key && fits(entry.value)) ??
      byValue?.get("");
    return branch ? [branch.spec, ...branch.below.follow(rest)] : [];
  }
}

export const labelOf = (key: string, value = ""): string => (value ? `${key}_${value}` : key);
