import { describe, expect, test } from "vitest";
import { counterKey } from "../../src/stores/store.ts";
import { startIsolate } from "../support/isolate.js";

function checks(
  rules,
  { url = "https://example.com", path = "/", method = "GET", headers, cf, ...settings },
) {
  const { runtime, context } = startIsolate(
    rules.map((rule) => ({ name: "r", limit: 1, window: "1m", ...rule })),
    settings,
  );
  const visit = runtime.visit({ url: url + path, method, cf, headers: new Headers(headers) });
  return runtime.selector.select(visit, context).checks;
}

const matches = (match, request) => checks([{ match }], request).length === 1;

describe("paths", () => {
  test.each([
    ["/", ["/", "//", "/?a=/b", "/x/.."], ["/a"]],
    [
      "/login",
      [
        "/login",
        "//login",
        "/login/",
        "/%6cogin",
        "/x/../login",
        "/LOGIN",
        "/./login",
        "/x/%2e%2e/login",
        "/login;a=1",
        "/x\\..\\login",
        "/login?a",
        "/%zz/../login",
        "/x/..%2flogin",
      ],
      ["/login2", "/a/login", "/login/a", "/"],
    ],
    ["/api/*", ["/api", "/api/", "/api/a/b", "/api/../other"], ["/apiary", "/"]],
    ["/items/:id", ["/items/7", "/items/a%2Fb", "/x/../items/a%2Fb"], ["/items", "/items/7/edit"]],
    ["/:tenant/admin/*", ["/acme/admin/users"], ["/admin/users"]],
    ["*.css", ["/a.css", "/a/b.CSS"], ["/acss", "/a.css/b", "/a?b.css"]],
    ["/v1*", ["/v1", "/v1beta/a"], ["/v2"]],
    ["/*", ["/", "/a/b"], []],
    ["/café", ["/caf%C3%A9", "/CAF%c3%89"], ["/cafe"]],
    ["/a+b(c)", ["/a+b(c)"], ["/aab"]],
  ])("%s", (pattern, hits, misses) => {
    const hit = (path) => matches({ path: pattern }, { path });
    expect(hits.filter((path) => !hit(path))).toEqual([]);
    expect(misses.filter(hit)).toEqual([]);
  });

  test("no spelling slips into an exception", () => {
    const counted = (path) => matches({ except: { path: ["/static/*", "*.css"] } }, { path });
    expect(["/static/a.js", "/a/b.css", "//static/a%20b"].filter(counted)).toEqual([]);
    const tricks = [
      "/static/../api",
      "/static/..%2fapi",
      "/api/..%2fstatic/a",
      "/api/../static/a",
      "/api;.css",
      "/static/..;/api",
    ];
    expect(tricks.filter(counted)).toEqual(tricks);
  });
});

test("GET covers HEAD, and other methods only themselves", () => {
  expect(["GET", "HEAD", "POST"].map((method) => matches({ method: "GET" }, { method }))).toEqual([
    true,
    true,
    false,
  ]);
});

test.each([
  ["api.example.com", "https://API.example.com.:8443", true],
  ["api.example.com", "https://api.example.com.evil.test", false],
  ["*.example.com", "https://a.b.example.com", true],
  ["*.example.com", "https://example.com", false],
  ["*.example.com", "https://notexample.com", false],
])("host %s on %s is %s", (host, url, expected) => {
  expect(matches({ host, path: "/a" }, { url, path: "/a" })).toBe(expected);
});

test("every matching rule applies once, in the order written, and caller rules never", () => {
  const rules = [
    { name: "deep", match: { path: ["/a/b", "/a/:id"] } },
    { name: "other", match: { path: "/c" } },
    { name: "all" },
    { name: "calls", key: "caller" },
    { name: "host", match: { host: "example.com" } },
  ];
  expect(checks(rules, { path: "/a/b" }).map(({ rule }) => rule.name)).toEqual(["deep", "all", "host"]);
});

describe("keys", () => {
  const subject = (key, headers, ipv6Prefix) => checks([{ key }], { headers, ipv6Prefix })[0].subject;

  test.each([
    ["192.0.2.1", 56, "ip:192.0.2.1"],
    ["::ffff:192.0.2.1", 56, "ip:192.0.2.1"],
    ["2001:DB8:1:2ff:0:0:0:1", 56, "ip:2001:db8:1:200::/56"],
    ["2001:db8:1:2ff::1", 64, "ip:2001:db8:1:2ff::/64"],
    ["fe80::1%eth0", 56, "ip:fe80::/56"],
    ["not an address", 56, "ip:unknown"],
  ])("address %s under /%i is %s", (address, ipv6Prefix, expected) => {
    expect(subject("ip", { "cf-connecting-ip": address }, ipv6Prefix)).toBe(expected);
  });

  test("a header's value is hashed, in a way that must never change", () => {
    expect(subject("header:a", { a: "secret" })).toBe("key:2bb80d537b1da3e38bd30361aa855686");
  });

  test("a missing header is counted by address, apart from a real key that looks like one", () => {
    const from = (address, headers) => subject("header:a", { "cf-connecting-ip": address, ...headers });
    const lookalikes = ["192.0.2.1", "ip:192.0.2.1", '{"client":"192.0.2.1"}'].map((a) =>
      from("192.0.2.1", { a }),
    );
    expect(new Set([from("192.0.2.1"), from("192.0.2.2"), ...lookalikes]).size).toBe(5);
    expect(from("192.0.2.1", { a: "" })).toBe(from("192.0.2.1"));
  });

  test("separators and names inside keys never make two counters one", () => {
    const texts = ["a", "b", "a b", "b a", "a/b", "a:b", 'a"b', '["a"]', "a%20b"];
    const counters = texts.flatMap((name) =>
      texts.flatMap((a) =>
        texts.map((b) => {
          const [check] = checks([{ name, key: ["header:a", "header:b"] }], { headers: { a, b } });
          return counterKey(check.subject, check.meter);
        }),
      ),
    );
    expect(new Set(counters).size).toBe(texts.length ** 3);
  });
});

test("a request with a body is no preflight", () => {
  const headers = { origin: "https://a.test", "access-control-request-method": "GET" };
  const ruleFor = (more) =>
    checks([{}], { method: "OPTIONS", headers: { ...headers, ...more } })[0].rule.name;
  expect([{}, { "content-length": "5" }, { "transfer-encoding": "chunked" }].map(ruleFor)).toEqual([
    "preflight",
    "r",
    "r",
  ]);
});

test.each([
  [{ ip: ["10.0.0.0/8", "2001:db8::/32"] }, { headers: { "cf-connecting-ip": "::ffff:10.9.9.9" } }, true],
  [{ ip: "2001:db8::/32" }, { headers: { "cf-connecting-ip": "2001:db9::1" } }, false],
  [{ ip: "0.0.0.0/0" }, { headers: { "cf-connecting-ip": "::1" } }, false],
  [{ country: "de", asn: "AS64496" }, { cf: { country: "DE", asn: 64496 } }, true],
  [{ country: "DE" }, {}, false],
  [{ header: { "User-Agent": "a*b*c" } }, { headers: { "user-agent": "a-b-b-c" } }, true],
  [{ header: { a: "ab*bc" } }, { headers: { a: "abc" } }, false],
  [{ header: { a: "*" } }, {}, false],
  [{ header: { authorization: "Bearer k*" } }, { headers: { authorization: "bearer  key" } }, true],
  [
    { except: { header: { authorization: "k" } } },
    { headers: { authorization: "Bearer k, Bearer j" } },
    true,
  ],
  [{ query: { page: 2 } }, { path: "/?page=1&PAGE=%32" }, true],
  [{ except: { query: { page: 2 } } }, { path: "/?page=1&page=2" }, true],
  [{ except: { cookie: { beta: true } } }, { headers: { cookie: 'a=1; beta="true"' } }, false],
])("%j on %j is %s", (match, request, expected) => {
  expect(matches(match, request)).toBe(expected);
});

test.each([
  [
    "header:x-api-key",
    { headers: { "x-api-key": "k" } },
    [{ "x-api-key": "k, junk" }, { "x-api-key": "junk,k" }, { "x-api-key": "junk", x_api_key: "k" }].map(
      (headers) => ({ headers }),
    ),
  ],
  [
    "header:authorization",
    { headers: { authorization: "Bearer k" } },
    ["bEARER   k", "Bearer k 1", "Bearer k,1", "Digest a, Bearer k"].map((authorization) => ({
      headers: { authorization },
    })),
  ],
  [
    "cookie:id",
    { headers: { cookie: "id=k" } },
    ['id="k"', "id=%6b", "a=1;id = k", "id=junk; id=k; id=more", "%69d=k"].map((cookie) => ({
      headers: { cookie },
    })),
  ],
  [
    "query:id",
    { path: "/?id=k" },
    ["/?id=%6b", "/?ID=k", "/?id[]=k", "/?id=junk&id=k", "/?id=+k"].map((path) => ({ path })),
  ],
  ["param:id", { path: "/p/7" }, ["/p/%37", "/P/007/", "/p/7;a", "/x/../p/7"].map((path) => ({ path }))],
  ["path", { path: "/p/7" }, ["//P/%37/", "/x/../p/7?a"].map((path) => ({ path }))],
])("%s is charged under its own counter however it is respelled or repeated", (key, clean, others) => {
  const subjects = (request) =>
    checks([{ key, ...(key === "param:id" && { match: { path: "/p/:id" } }) }], request).map(
      ({ subject }) => subject,
    );
  const [own] = subjects(clean);
  expect(own).toMatch(/^key:/);
  for (const request of others) expect(subjects(request), JSON.stringify(request)).toContain(own);
});

test.each([
  ["192.0.2.1", "1.1.1.1", "192.0.2.1"],
  ["10.0.0.1", "1.1.1.1, 192.0.2.7:443, 10.0.0.2", "192.0.2.7"],
  ["10.0.0.1", "192.0.2.7, nonsense", "10.0.0.1"],
])("from %s forwarding for %s, behind trusted proxies, the client is %s", (address, forwarded, client) => {
  const headers = { "cf-connecting-ip": address, "x-forwarded-for": forwarded };
  expect(checks([{}], { headers, trustedProxies: "10.0.0.0/8" })[0].subject).toBe(`ip:${client}`);
});

test.each([
  ["user-agent", "Mozilla/5.0 (KHTML, like Gecko)"],
  ["authorization", 'OAuth oauth_token="a", oauth_version="1.0"'],
])("the commas that belong in %s do not split it", (name, value) => {
  expect(checks([{ key: `header:${name}` }], { headers: { [name]: value } })).toHaveLength(1);
});
