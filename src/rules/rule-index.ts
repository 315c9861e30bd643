import { ANY_SEGMENT } from "./path-pattern.ts";
import type { Visit } from "./request/visit.ts";
import type { RuleSpec } from "./schema/rule.ts";

interface Node {
  readonly positions: number[];
  readonly children: Map<string, Node>;
}

const emptyNode = (): Node => ({ positions: [], children: new Map() });

/** A tree over the host and then the path's segments, so that a request meets only the rules near it. */
export class RuleIndex {
  readonly #root = emptyNode();

  constructor(matches: readonly RuleSpec["match"][]) {
    matches.forEach((match, position) => {
      const hosts = match?.host?.map((host) => (host.startsWith("*") ? ANY_SEGMENT : host)) ?? [ANY_SEGMENT];
      const prefixes = match?.path?.map(({ prefix }) => prefix) ?? [[]];
      for (const host of hosts) for (const prefix of prefixes) this.#add([host, ...prefix], position);
    });
  }

  /** The positions of the rules that might match, in order. */
  candidates(visit: Visit): readonly number[] {
    const root = this.#root;
    if (root.children.size === 0) return root.positions;
    const found: number[] = [];
    const anyHost = root.children.get(ANY_SEGMENT);
    const ownHost = root.children.size > 1 || !anyHost ? root.children.get(visit.host) : undefined;
    for (const path of visit.paths) {
      collect(ownHost, path, 0, found);
      collect(anyHost, path, 0, found);
    }
    if (found.length === 0) return root.positions;
    return [...new Set([...root.positions, ...found])].sort((a, b) => a - b);
  }

  #add(steps: readonly string[], position: number): void {
    let node = this.#root;
    for (const step of steps.slice(0, steps.findLastIndex((step) => step !== ANY_SEGMENT) + 1)) {
      const child = node.children.get(step) ?? emptyNode();
      node.children.set(step, child);
      node = child;
    }
    if (node.positions.at(-1) !== position) node.positions.push(position);
  }
}

/** `from` is the slash before the next segment, or -1 after the last. */
function collect(node: Node | undefined, path: string, from: number, found: number[]): void {
  if (!node) return;
  for (const position of node.positions) found.push(position);
  if (from < 0 || node.children.size === 0) return;
  const to = path.indexOf("/", from + 1);
  collect(node.children.get(path.slice(from + 1, to < 0 ? undefined : to)), path, to, found);
  collect(node.children.get(ANY_SEGMENT), path, to, found);
}
