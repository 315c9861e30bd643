import { expect, test } from "vitest";
import { ADMIN_TOKEN, rulesWith, startOperated, VIEWER_TOKEN } from "../support/admin.js";
import { inTurn } from "../support/time.js";
import { openPage } from "./chromium.js";

async function signIn(world, token) {
  const page = await openPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (message) => message.text().includes("Content Security Policy") && faults.push(message.text()),
  );
  page.on(
    "request",
    (request) => request.url().startsWith(world.urls[0].origin) || faults.push(request.url()),
  );
  await page.goto(new URL("/_edgelimit/", world.urls[0]).href);
  await page.keyboard.type(token);
  await page.keyboard.press("Enter");
  return { page, faults, click: (name, role = "button") => page.getByRole(role, { name }).first().click() };
}

/** The numbers are passed on by alarms, which never ring while the test's clock stands still. */
const untilShown = (world, locator) =>
  world.eventually(async () => {
    await world.control("runControlAlarms");
    expect(await locator.isVisible()).toBe(true);
  });

test("an operator signs in, sees refusals arrive, lowers a limit, sees it take effect, and rolls back", async () => {
  const world = await startOperated({ isolates: 2, vars: { RULES: rulesWith(20) } });
  const { page, faults, click } = await signIn(world, ADMIN_TOKEN);
  await page.getByText("No traffic").waitFor();
  await inTurn(25, () => world.send("/", { isolate: 1 }));
  await untilShown(world, page.getByText("5 refused"));
  await page.getByRole("cell", { name: "ip:192.0.2.1", exact: true }).waitFor();

  await click("Rules", "link");
  await page.getByLabel("Rules").fill(rulesWith("few"));
  await click("Review changes");
  await page.getByText("Line 4: ").waitFor();
  await page.getByLabel("Rules").fill(rulesWith(10));
  await click("Review changes");
  expect(await page.locator("del, ins").allTextContents()).toEqual(["-    limit: 20", "+    limit: 10"]);
  await click("Save");
  await page.getByText("Version 2 is in force").waitFor();
  await world.pass(10);
  expect(await world.limitAt(1)).toBe(10);

  await click("Compare version 1");
  await click("Roll back to version 1");
  await page.getByText("Version 3 is in force").waitFor();
  await world.pass(10);
  expect(await world.limitAt(1)).toBe(20);

  await click("Overview", "link");
  await click("Ban 1 h ip:192.0.2.1");
  await page.getByText("Banned for an hour").waitFor();
  expect(JSON.parse((await world.send()).text).reason).toBe("banned");
  expect(faults).toEqual([]);
});

test("an edit that meets someone else's is kept, and shown against theirs", async () => {
  const world = await startOperated();
  const { page, click } = await signIn(world, ADMIN_TOKEN);
  await click("Rules", "link");
  await page.getByLabel("Rules").fill(rulesWith(30));
  await click("Review changes");
  await world.api("PUT", "rules", rulesWith(40));
  await click("Save");
  await page.getByText("Someone else has changed").waitFor();
  expect([await page.getByLabel("Rules").inputValue(), await world.limitAt(0)]).toEqual([rulesWith(30), 40]);
});

test("names stay text, and a viewer is offered no change", async () => {
  const name = "<img src=x onerror=alert(1)>";
  const world = await startOperated({
    vars: { RULES: JSON.stringify({ rules: [{ name, limit: 1, window: "1d" }] }) },
  });
  await inTurn(2, () => world.send());
  const { page, faults, click } = await signIn(world, VIEWER_TOKEN);
  await untilShown(world, page.getByRole("cell", { name }));
  expect([await page.locator("img").count(), await page.getByRole("button").count()]).toEqual([0, 0]);
  await click("Explain", "link");
  await page.getByLabel("Address").fill("192.0.2.1");
  await click("Explain");
  await page.getByText("It would be refused").waitFor();
  expect(faults).toEqual([]);
});
