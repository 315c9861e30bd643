import { describe, expect, test } from "vitest";
import { adviceOn } from "../../src/config/advice.ts";
import { readRules } from "../../src/config/rules-file.ts";

const CLEAN = `rules:
  - name: a
    limit: 100
    window: 1m
    key: header:x-api-key
    match: { path: /login, method: POST }
`;

const parse = (source) => readRules(source, "rules.yaml");

describe("a mistake is named with its line", () => {
  test.each([
    ["    limt: 5\n", ':7: rule "a": limt is not a known field; the fields here are name, match'],
    ["    algorithm: sliding\n", ':7: rule "a": algorithm must be one of sliding-window, sliding-log'],
    ["    cost: -1\n", ':7: rule "a": cost must be a whole number from 0'],
    ["    shadow: yes\n", ':7: rule "a": shadow must be true or false, not "yes"'],
    ["    limit: 5\n", ":7: Map keys must be unique"],
    ["  - { name: a, limit: 1, window: 1s }\n", ':7: rule "a": name is a duplicate'],
    ["  - { name: b, window: 1s }\n", ':7: rule "b": limit is required'],
    ["  - { limit: 1, window: 1s }\n", ":7: rule 2: name is required"],
    ["  - { name: b, limit: 1.5, window: 1s }\n", ':7: rule "b": limit must be a whole number'],
    ["  - { name: b, limit: 1, window: 60 }\n", ':7: rule "b": window needs a unit: write 60s'],
    ["  - { name: b, limit: 1, window: 1M }\n", ':7: rule "b": window must be a duration'],
    ["  - { name: b, limit: 1, window: 0s }\n", ':7: rule "b": window must be from 1ms'],
    ["  - { name: b, limit: 1, window: 1s, key: user }\n", ':7: rule "b": key must be ip, global'],
    ["  - { name: b, limit: 1, window: 1s, key: [ip, global] }\n", ':7: rule "b": key cannot combine global'],
    ["  - { name: b, limit: 1, window: 1s, key: [] }\n", ':7: rule "b": key must not be an empty list'],
    ["  - { name: b, limit: 1, window: 1s, key: caller, match: {} }\n", ':7: rule "b": match has no effect'],
    [
      "  - { name: b, limit: 1, window: 1s, match: { path: login } }\n",
      ':7: rule "b": match.path must be a path',
    ],
    [
      "  - { name: b, limit: 1, window: 1s, match: { path: /*/a/* } }\n",
      ':7: rule "b": match.path must be a path with at most one *',
    ],
    [
      "  - { name: b, limit: 1, window: 1s, match: { method: PSOT } }\n",
      ':7: rule "b": match.method must be an HTTP method',
    ],
    ["  - { name: b, limit: 1, window: 1s, match: { except: {} } }\n", ':7: rule "b": match.except is empty'],
    [
      "  - { name: b, limit: 20000, window: 1s, algorithm: sliding-log }\n",
      ':7: rule "b": limit must be at most 10000',
    ],
    [
      "  - { name: b, match: { path: *.css } }\n",
      ":7: *.css names no anchor. If it is a pattern, put it in quotes",
    ],
    [
      "  - key: header: a\n",
      ":7: Nested mappings are not allowed in compact mappings. Check the indentation",
    ],
    [
      "    burst: 5\n",
      ':7: rule "a": burst needs algorithm: token-bucket or leaky-bucket, not sliding-window',
    ],
    ...[
      ["", "window is required"],
      ["window: month", "window can be a month only with algorithm: fixed-window"],
      ["window: 1h, algorithm: fixed-window, timeZone: UTC", "timeZone needs window: day or month"],
      ["window: day, algorithm: fixed-window, timeZone: Paris", "timeZone must be a time zone"],
      ["window: month, algorithm: fixed-window, billingDate: 2027-02-31", "billingDate must be a date"],
      ["window: 1s, algorithm: leaky-bucket, store: upstash", "store upstash offers only token-bucket"],
    ].map(([fields, cause]) => [`  - { name: b, limit: 1, ${fields} }\n`, `:7: rule "b": ${cause}`]),
    ["  - 5\n", ":7: rule 2 must be a mapping"],
    ["ipv6prefix: 64\n", ":7: ipv6prefix is not a known field"],
    ["\tcost: 1\n", ":7: Tabs are not allowed"],
  ])("%j", (addition, message) => {
    expect(() => parse(CLEAN + addition)).toThrow(`rules.yaml${message}`);
  });

  test("all mistakes are reported at once, in order", () => {
    const source =
      "rules:\n  - name: a\n    lmit: 1\n    wndow: 1s\n  - name: a\n    limit: -1\n    window: 1s\n";
    const problems = expect.objectContaining({
      problems: [2, 2, 3, 4, 5, 6].map((line) => expect.objectContaining({ line })),
    });
    expect(() => parse(source)).toThrow(problems);
  });

  test.each(["", "# nothing\n", "- name: a\n"])("%j is not a rules file", (source) => {
    expect(() => parse(source)).toThrow("rules.yaml:1: the file must be a mapping with the fields rules");
  });

  test("a file past the limits is refused", () => {
    const bomb = Array.from({ length: 12 }, (_, n) => `k${n + 1}: &k${n + 1} [${`*k${n},`.repeat(9)}]`).join(
      "\n",
    );
    expect(() => parse(`k0: &k0 [x]\n${bomb}`)).toThrow("Excessive alias count");
    expect(() => parse("#".repeat(1_000_001))).toThrow("longer than 1000000");
    expect(() => parse({ rules: Array(2001).fill({}) })).toThrow("at most 2000 rules");
  });
});

test.each([
  ["CRLF and a BOM", `\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`],
  ["comments", CLEAN.replaceAll("\n", " # why\n")],
  ["lower case", CLEAN.replace("POST", "post").replace("x-api-key", "X-API-Key")],
  ["a quoted number", CLEAN.replace("100", '"100"')],
  ...["60s", "1 min", "1 minute", "60000ms"].map((window) => [window, CLEAN.replace("1m", window)]),
  ["a merge key", CLEAN.replace("limit: 100", "<<: { limit: 100 }")],
  [
    "JSON",
    '{"rules":[{"name":"a","limit":100,"window":"1m","key":["header:x-api-key"],"match":{"path":["/login"],"method":"POST"}}]}',
  ],
])("%s means the same as the clean form", (_name, source) => {
  expect(parse(source)).toEqual(parse(CLEAN));
});

test("a very small sliding-window limit draws advice", () => {
  const adviceFor = (source) => adviceOn(parse(source).rules);
  expect(adviceFor(CLEAN)).toEqual([]);
  expect(adviceFor(CLEAN.replace("100", "1"))).toEqual([]);
  expect(adviceFor("rules: [{ name: a, limit: 1, window: 1m, algorithm: sliding-window }]")).toEqual([
    expect.stringContaining("resolves a limit of 1 poorly"),
  ]);
  expect(adviceFor(CLEAN.replace("100", "0"))).toEqual([expect.stringContaining("refuses everything")]);
});

test.each([
  ["key: account", "key uses account, so the file needs a top-level identify section"],
  ["match: { except: { jwt: { a: b } } }", "match uses a jwt claim"],
  ["plans: { pro: 5 }", "plans needs a top-level identify section or jwt.planClaim"],
  ["key: 'param:id', match: { path: [/a/:id, /b] }", "key needs /:id in every path"],
  ["overrides: { nobody: 5 }", "overrides must be keyed by single addresses"],
  ["key: 'header:a', overrides: { hunter2: many }", "overrides must be a limit, unlimited"],
  [
    "key: caller, algorithm: sliding-log, plans: { pro: 99999 }",
    "plans has an entry whose limit must be at most",
  ],
  ["key: global, ban: { after: 1, for: 1h }", "ban would shut everyone out"],
  ["priorities: [{ match: {}, keep: 60% }, { match: {}, keep: 40% }]", "priorities must keep less than 100%"],
  ["estimate: 5", "estimate has no effect"],
  ["response: { redirect: /a, status: 200 }", "response with a redirect"],
  ["match: { ip: 10.1/8 }", "match.ip must be an address or a range"],
  ["match: { country: UK }", "match.country must be a two-letter ISO code such as DE or GB"],
  ["match: { header: { 'a b': c } }", "match.header.a b is not a valid name"],
  ["algorithm: adaptive", "limit is not a known field"],
  ["consistency: leased, algorithm: sliding-log", "consistency can be leased only"],
  ["placement: regional, store: upstash", "placement needs store: durable-object"],
])("%s is explained", (fields, cause) => {
  expect(() => parse(`rules:\n  - { name: r, limit: 1, window: 1m, ${fields} }\n`)).toThrow(
    `rules.yaml:2: rule "r": ${cause}`,
  );
});

test("a contradiction is reported beside another rule's bad value, and a pasted secret is not repeated", () => {
  const source =
    "jwt: { secret: hunter2 }\nrules:\n  - { name: a, limit: x, window: 1m }\n  - { name: b, limit: 1, window: 1m, burst: 2 }\n";
  expect(() => parse(source)).toThrow(/:1: jwt.secret must be the name[^2]*:3: .*\n.*:4: .*burst/);
});

test("a numeric key is kept as written, and a mistyped hash is refused", () => {
  const withOverride = (key) => parse(`${CLEAN}    overrides: { ${key}: 5 }\n`);
  expect(Object.keys(withOverride("0123").rules[0].overrides)).toEqual(["0123"]);
  expect(() => withOverride('"sha256:abc"')).toThrow("overrides is not a valid name");
});
