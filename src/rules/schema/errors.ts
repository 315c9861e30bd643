export type Path = readonly unknown[];

export interface Problem {
  /** Absent when the rules were given as an object. */
  readonly line?: number;
  readonly message: string;
}

/** Everything that is wrong with some rules. The message has one `file:line: cause` for each problem, in line order. */
export class RulesError extends Error {
  override readonly name = "RulesError";
  readonly problems: readonly Problem[];

  constructor(fileName: string, found: readonly Problem[]) {
    const problems = found.toSorted((a, b) => (a.line ?? 0) - (b.line ?? 0));
    super(problems.map(({ line, message }) => `${fileName}${line ? `:${line}` : ""}: ${message}`).join("\n"));
    this.problems = problems;
  }
}
