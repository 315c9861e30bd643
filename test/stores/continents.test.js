import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { clientOf, parseAddress } from "../../src/rules/request/address.ts";
import { continentOf } from "../../src/stores/continents.ts";

test.each([
  ["73.1.2.3", "enam"],
  ["90.1.2.3", "weur"],
  ["126.1.2.3", "apac"],
  ["177.1.2.3", "sam"],
  ["1.128.2.3", "oc"],
  ["105.1.2.3", "afr"],
  ["2601:1:2::3", "enam"],
  ["2806:1:2::3", "enam"],
  ["2003:1:2::3", "weur"],
  ["2a02:0:2::3", "weur"],
  ["2001:630::3", "weur"],
  ["2409:1:2::3", "apac"],
  ["2804:1:2::3", "sam"],
  ["2001:8003::3", "oc"],
  ["2c0f:1:2::3", "afr"],
])("%s is in %s", (address, continent) => {
  for (const prefixLength of address.startsWith("2001:") ? [32, 56, 128] : [16, 32, 56, 128]) {
    expect(continentOf(clientOf(parseAddress(address), prefixLength))).toBe(continent);
  }
});

test.each([
  ...["unknown", "", "999.1.1.1", "::/56", "2001::/16", "fd00::/56", "fe80::/56", "2e00::/56", "3fff::/56"],
  ...["10.1.2.3", "100.64.0.1", "127.0.0.1", "169.254.1.1", "172.16.0.1", "192.168.1.1", "240.1.2.3"],
  ...["192.0.2.1", "198.18.0.1", "198.51.100.1", "203.0.113.1", "2001:db8:1:200::/56"],
])("%j has no place of its own, and goes to enam", (client) => {
  expect(continentOf(client)).toBe("enam");
});

// If this fails, restore the tables. A client whose continent changes loses its stored counts.
test("no prefix has changed its continent", () => {
  const hash = createHash("sha256");
  for (let bits = 0; bits < 65_536; bits++) {
    const group = bits.toString(16);
    const clients = [`${bits >> 8}.${bits & 255}.0.1`, `${group}::/56`, `2001:${group}::/56`];
    hash.update(clients.map(continentOf).join());
  }
  expect(hash.digest("hex")).toBe("7343a9adb2f6b20f3ecdcc78122b98ac000ec990b30347fea23fbaa778201b41");
});
