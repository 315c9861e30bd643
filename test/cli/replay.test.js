import * as fc from "fast-check";
import { Hono } from "hono";
import { expect, test } from "vitest";
import { describeReplay } from "../../src/cli/replay-text.ts";
import { readRules } from "../../src/config/rules-file.ts";
import { ManualClock, MemoryStore, rateLimit } from "../../src/index.ts";
import { LogReader } from "../../src/replay/log-reader.ts";
import { Peaks } from "../../src/replay/peaks.ts";
import { replay } from "../../src/replay/replay.ts";

const DAY = Date.UTC(2027, 0, 4);
const rule = { name: "r", algorithm: "sliding-log", limit: 2, window: "1m" };

/** In small pieces, so that lines and characters are cut in two. */
async function* piecesOf(text) {
  const bytes = Buffer.from(text);
  for (let at = 0; at < bytes.length; at += 61) yield bytes.subarray(at, at + 61);
}

const run = (rules, lines, reorder) =>
  replay(readRules(rules), new LogReader(reorder), piecesOf([lines].flat().join("\n")), 10);
const entriesOf = async (text) => (await Array.fromAsync(new LogReader().read(piecesOf(text)))).flat();

const clf = (
  second,
  { client = "192.0.2.1", request = "GET / HTTP/1.1", status = 200, bytes = 5, agent } = {},
) =>
  `${client} - - [04/Jan/2027:${new Date(DAY + second * 1000).toISOString().slice(11, 19)} +0000] "${request}" ${status} ${bytes}${agent ? ` "-" "${agent}"` : ""}`;

test.each([
  '192.0.2.1 - - [04/Jan/2027:00:00:01 +0000] "GET / HTTP/1.0" 200 -',
  '192.0.2.1 - some user [03/Jan/2027:19:00:01 -0500] "GET /\\"a HTTP/2.0" 200 1 "-" "a \\"b\\"" "-" 0.003',
  'example.com:443 192.0.2.1 - - [04/Jan/2027:05:30:01 +0530] "GET /" 200 1 "-" "-"',
  ...[
    "Jan  4 00:00:01 web1 nginx: ",
    "<134>1 2027-01-04T00:00:01Z web1 nginx - - - ",
    "2027-01-04T00:00:01Z stdout F ",
    "1a.example ",
    '{"level":"info"}\n',
    "\r",
  ].map((prefix) => prefix + clf(1)),
  clf(1, { client: "192.0.2.1:50001" }),
  `timestamp,client,ip,time_ms\r${DAY / 1000 + 1},Chrome,192.0.2.1:50001,35\r`,
  `{"ClientIP":"192.0.2.1","EdgeStartTimestamp":${DAY + 1000}000000}`,
  `{"ClientIP":"192.0.2.1","EdgeStartTimestamp":"${DAY + 1000}000000"}`,
  `{"ClientIP":"192.0.2.1","EdgeStartTimestamp":${DAY / 1000 + 1}}`,
  '{"ClientIP":"192.0.2.1","EdgeStartTimestamp":"2027-01-04T00:00:01Z"}',
  `time_ms,client\n${DAY + 1000},192.0.2.1`,
  `\uFEFF"Client";"Time (ms)"\r\n\r\n" 192.0.2.1 ";${DAY + 1000}\r\n`,
  `Requests in January\n\ntime\tip\n${DAY / 1000 + 1}.0\t192.0.2.1`,
  "timestamp,client_ip\n2027-01-04 00:00:01,192.0.2.1",
  "timestamp,client_ip\n2027-01-04 01:00:01.000+01,192.0.2.1",
  "timestamp,client_ip\n2027-01-04 00:00:01 UTC,192.0.2.1",
  "date,time,client\n2027-01-04,00:00:01,192.0.2.1",
])("%j is read", async (text) => {
  expect(await entriesOf(text)).toMatchObject([{ atMs: DAY + 1000, client: "192.0.2.1" }]);
});

test.each([
  ["a,b\n1,2", "no format that replay reads"],
  ["time,client\n01/02/2027 10:00,a", "Line 2: its time is neither"],
  ["time_ms,client\n1.79902E+12,a", "in full digits"],
  ['{"ip":"192.0.2.1"}', "with ClientIP"],
  ['{"ClientIP":"192.0.2.1","EdgeStartTimestamp":1e25}', "its time is neither"],
  ["time,client\n46023.04,a", "its time is neither"],
  ["time,client\n20260101130000,a", "its time is neither"],
  ["time_ms,client,bytes\n1,a,1.5 kB", "not a whole number"],
  [clf(1, { client: "-" }), "names no client"],
])("%j is refused with the cause", async (text, cause) => {
  await expect(entriesOf(text)).rejects.toThrow(cause);
});

test("it says who was refused, by rule, key and time", async () => {
  const lines = [clf(0), clf(1), clf(2, { client: "host.example" }), clf(3), clf(4), clf(61)];
  const report = await run([rule, { ...rule, name: "trial", limit: 1, shadow: true }], lines);
  expect(report).toMatchObject({ requests: 6, admitted: 4, refused: 2, skippedLines: 0, warnings: [] });
  expect(report.rules).toMatchObject([
    { rule: "r", requests: 6, refused: 2, keysRefused: 1, peaks: { keys: 2, p50: 1, max: 4 } },
    { rule: "trial", shadow: true, refused: 3 },
  ]);
  expect(report.mostRefused).toContainEqual({
    rule: "r",
    key: "192.0.2.1",
    refused: 2,
    firstAtMs: DAY + 3000,
    lastAtMs: DAY + 4000,
    firstLine: 4,
  });
  expect(report.timeline.filter(({ refused }) => refused).map(({ atMs }) => atMs - DAY)).toEqual([
    3000, 4000,
  ]);
  expect(describeReplay(report)).toMatch(/2 refused \(33.33%\).*█.*p50 1 .*max 4/s);
});

test("it decides as the middleware does", async () => {
  const rules = [
    { name: "a", algorithm: "token-bucket", limit: 3, window: "10s", ban: { after: 4, for: "20s" } },
    { name: "b", key: "global", limit: 8, window: "10s" },
    { ...rule, match: { path: "/login" }, count: { status: 401 } },
  ];
  const arrival = fc.record({
    gap: fc.nat(2),
    client: fc.constantFrom("192.0.2.1", "2001:db8::1", "2001:db8::2"),
    path: fc.constantFrom("/", "//LOGIN"),
    status: fc.constantFrom(200, 401),
  });
  const property = fc.asyncProperty(fc.array(arrival, { minLength: 30, maxLength: 60 }), async (arrivals) => {
    const clock = new ManualClock(DAY);
    const env = { COUNTERS: new MemoryStore(clock) };
    const app = new Hono()
      .use(rateLimit({ rules }))
      .get("*", (c) => c.body(null, Number(c.req.header("status"))));
    const lines = [];
    let refused = 0;
    for (const { gap, client, path, status } of arrivals) {
      clock.advance(gap * 1000);
      lines.push(clf((clock.now() - DAY) / 1000, { client, request: `GET ${path} HTTP/1.1`, status }));
      const response = await app.request(
        `https://a.example${path}`,
        { headers: { "cf-connecting-ip": client, status } },
        env,
      );
      if (response.status === 429) refused++;
    }
    expect((await run(rules, lines)).refused).toBe(refused);
  });
  await fc.assert(property, { numRuns: 30 });
});

test("lines a little out of order are put right, and the rest are counted as skipped", async () => {
  const rules = [{ ...rule, limit: 1, window: "2s" }];
  const swapped = Array.from({ length: 40 }, (_, index) => clf(2 * (index ^ 1)));
  const report = await run(
    rules,
    [...swapped, clf(0), "noise", clf(99, { request: "\\x16\\x03" }), "x".repeat(200_001)],
    4,
  );
  expect(report).toMatchObject({ requests: 40, refused: 0, skippedLines: 4 });
  expect(report.skipped[0]).toEqual({
    cause: expect.stringContaining("out of order"),
    firstLine: 41,
    lines: 1,
  });
});

test.each([
  [
    { wait: "10s", limit: 1, window: "5s" },
    { refused: 1, delayed: 2 },
  ],
  [
    { algorithm: "leaky-bucket", limit: 1, window: "5s", burst: 3 },
    { refused: 1, delayed: 2 },
  ],
  [{ cost: "response-bytes", limit: 9 }, { refused: 2 }],
  [{ count: { status: 401 } }, { refused: 0 }],
])("a rule with %j runs on the log's time", async (fields, expected) => {
  expect(await run([{ ...rule, ...fields }], [clf(0), clf(0), clf(0), clf(0)])).toMatchObject({
    requests: 4,
    ...expected,
  });
});

test("Logpush fields reach the rules, and a key that may be secret is not shown", async () => {
  const line = (more) =>
    JSON.stringify({
      ClientIP: "192.0.2.1",
      EdgeStartTimestamp: DAY / 1000,
      ClientCountry: "de",
      ClientASN: 64496,
      ClientRequestHost: "API.example.com:443",
      RequestHeaders: { "x-api-key": "hunter2" },
      ...more,
    });
  const rules = [
    { ...rule, limit: 1, key: "header:X-Api-Key", match: { country: "DE", host: "api.example.com" } },
  ];
  const report = await run({ rules, deny: [{ asn: 64497 }] }, [
    line(),
    line({ ClientIP: "192.0.2.2" }),
    line({ ClientASN: 64497 }),
    line({ WorkerSubrequest: true }),
  ]);
  expect(report).toMatchObject({
    requests: 3,
    refused: 2,
    skippedLines: 1,
    warnings: [],
    rules: [{ refused: 1 }, { rule: "(denied)", refused: 1 }],
  });
  expect(JSON.stringify(report)).not.toContain("hunter2");
});

test("it says what a rule needs and the log lacks, and looks nothing up", async () => {
  const config = {
    identify: { from: "header:x-api-key", service: "ACCOUNTS" },
    jwt: { secret: "JWT_SECRET" },
    rules: [
      { ...rule, name: "a", key: "account", match: { country: "DE", path: "/x" } },
      { ...rule, name: "b", key: "body:email" },
      { ...rule, name: "c", key: "header:user-agent", window: "1s" },
      { name: "d", algorithm: "concurrency", limit: 1 },
    ],
  };
  const { warnings, requests } = await run(config, [clf(0, { agent: "curl" })]);
  expect([requests, ...warnings]).toEqual([
    1,
    ...[
      '"a" needs country,',
      '"a" needs account',
      '"b" needs body:email',
      '"c" needs milliseconds',
      '"d" is left out',
    ].map((part) => expect.stringContaining(part)),
  ]);
});

test("a key's peak is the most in any window", async () => {
  const property = fc.property(
    fc.array(fc.tuple(fc.nat(40), fc.constantFrom("a", "b"), fc.nat(3)), { minLength: 1, maxLength: 50 }),
    (steps) => {
      let nowMs = 0;
      const arrivals = steps.map(([gapMs, key, cost]) => {
        nowMs += gapMs;
        return { atMs: nowMs, key, cost };
      });
      const peaks = new Peaks(100);
      for (const { key, atMs, cost } of arrivals) peaks.add(key, atMs, cost);
      const sums = arrivals.map((last) =>
        arrivals
          .filter(({ key, atMs }) => key === last.key && atMs <= last.atMs && atMs > last.atMs - 100)
          .reduce((sum, { cost }) => sum + cost, 0),
      );
      expect(peaks.spread().max).toBe(Math.max(...sums));
    },
  );
  await fc.assert(property);
});

test("very many keys are sampled fairly, and the highest peak is kept", () => {
  const peaks = new Peaks(10);
  for (let key = 0; key < 300_000; key++) peaks.add(`ip:${key}`, key, key === 7 ? 1000 : 1 + (key % 10));
  const spread = peaks.spread();
  expect(spread).toMatchObject({ sampled: true, p99: 10, max: 1000 });
  expect(spread.keys / 300_000).toBeCloseTo(1, 1);
});

test("a log that is newest first is refused, with the way to read it", async () => {
  const lines = Array.from({ length: 40 }, (_, index) => clf(40 - index));
  await expect(run([rule], lines, 4)).rejects.toThrow("--reorder 40");
  expect((await run([rule], lines, 40)).requests).toBe(40);
});

test("escapes and grouped digits are read as they were meant", async () => {
  expect(
    (await run([{ ...rule, match: { path: "/café" } }], clf(0, { request: "GET /caf\\xC3\\xA9 HTTP/1.1" })))
      .rules[0].requests,
  ).toBe(1);
  expect(
    await entriesOf('time_ms,client,bytes\n1,a,"1,500"\n1,a,1 500\n1.0,a,1500.0\n1,a,NaN'),
  ).toMatchObject([
    { responseBytes: 1500 },
    { responseBytes: 1500 },
    { responseBytes: 1500 },
    { responseBytes: 0 },
  ]);
});

test("with no paths in the log, a path key falls back on the client", async () => {
  expect(
    (await run([{ ...rule, limit: 1, key: "path" }], "time_ms,client\n1,a\n1,b\n1,b")).mostRefused,
  ).toMatchObject([{ key: "b", refused: 1 }]);
});

test("a shadow rule's refusals are shown over time", async () => {
  const report = await run([{ ...rule, shadow: true }], [clf(0), clf(0), clf(0)]);
  expect(report).toMatchObject({ refused: 0, shadowRefused: 1, timeline: [{ shadowRefused: 1 }] });
  expect(describeReplay(report)).toMatch(/would have refused 1 more.*Refusals in each 1s/s);
});

test("in a very full window a peak is low by no more than a slice", () => {
  const peaks = new Peaks(400_000);
  for (let atMs = 0; atMs < 1_000_000; atMs++) peaks.add("a", atMs, 1);
  const { max } = peaks.spread();
  expect([max <= 400_000, max >= 396_000]).toEqual([true, true]);
});
