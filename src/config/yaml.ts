import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  visit,
} from "yaml";
import { type Path, RulesError } from "../rules/schema/errors.ts";

const MAX_SOURCE_CHARS = 1_000_000;

/** Aliases may expand a file to this many values. Counting them is quick, where validating them is not. */
const MAX_VALUES = 500_000;

export interface Source {
  readonly data: unknown;
  lineOf(path: Path): number | undefined;
}

/** Reads YAML or JSON text, within bounds. Under the failsafe schema every value stays the text that was written. */
export function readDocument(source: string, fileName: string, schema: "core" | "failsafe" = "core"): Source {
  if (source.length > MAX_SOURCE_CHARS) {
    throw new RulesError(fileName, [{ message: `is longer than ${MAX_SOURCE_CHARS} characters` }]);
  }
  const lineCounter = new LineCounter();
  const document = parseDocument(source, {
    lineCounter,
    schema,
    merge: true,
    prettyErrors: false,
    logLevel: "silent",
  });
  const lineAt = (offset: number): number => lineCounter.linePos(offset).line;
  // Only the first syntax error is reported, since the rest usually follow from it.
  const [syntaxError] = document.errors;
  if (syntaxError) {
    const hint =
      syntaxError.code === "BLOCK_AS_IMPLICIT_KEY"
        ? ". Check the indentation, and write header:NAME with no space"
        : "";
    throw new RulesError(fileName, [
      { line: lineAt(syntaxError.pos[0]), message: syntaxError.message + hint },
    ]);
  }
  const anchors = new Set<string | undefined>();
  visit(document, {
    Value(position, node) {
      anchors.add(node.anchor);
      // A name such as 0123 is kept as it is written.
      if (position === "key" && isScalar(node) && typeof node.value === "number") node.value = node.source;
    },
    Alias(_key, { source: name, range }) {
      if (anchors.has(name)) return;
      const message = `*${name} names no anchor. If it is a pattern, put it in quotes: "*${name}"`;
      throw new RulesError(fileName, [{ line: lineAt(range?.[0] ?? 0), message }]);
    },
  });
  return { data: toData(document, fileName), lineOf: (path) => lineAt(offsetOf(document, path)) };
}

function toData(document: Document, fileName: string): unknown {
  try {
    const data: unknown = document.toJS({ maxAliasCount: 10_000 });
    let values = 0;
    JSON.stringify(data, (_key, value) => {
      if (++values > MAX_VALUES)
        throw new Error(`Excessive alias count: it expands to more than ${MAX_VALUES} values`);
      return value;
    });
    return data;
  } catch (error) {
    throw new RulesError(fileName, [{ message: (error as Error).message }]);
  }
}

/** Where the deepest part of `path` that is written in the document begins. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const key of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node)
      ? node.items.find((item) => isScalar(item.key) && `${item.key.value}` === key)
      : undefined;
    node = isSeq(node) ? node.items[key as number] : pair?.value;
    const written = pair?.key ?? node;
    if (!isNode(written)) break;
    offset = written.range?.[0] ?? offset;
  }
  return offset;
}
