import assert from "node:assert/strict";
import { fill, follow, press, scene, see } from "./scene.js";

await scene(async (page) => {
  const member = (/** @type {number} */ number) =>
    page.getByRole("group", { name: `Member ${number}` });
  const choose = (/** @type {string} */ pattern) =>
    page.getByRole("radio", { name: new RegExp(`^${pattern}`) }).check();
  await follow(page, "Collaborations");
  await follow(page, "desk");
  await choose("Parallel");
  await choose("Router");
  await see(page, /^Saved$/);
  await fill(member(2), "Name", "");
  await press(page, "Save");
  await see(page.getByRole("alert"), "agent 2 has no");
  await fill(member(2), "Name", "accounts");
  await fill(member(2), "Keywords", "refunds\ninvoice");
  await press(member(3), "Remove member");

  // Typing goes on while the save is under way.
  let letThrough = () => {};
  const typed = new Promise((resolve) => (letThrough = () => resolve(null)));
  await page.route("**/teams/desk", async (route) => {
    if (route.request().method() === "PATCH") await typed;
    await route.continue();
  });
  const saved = page.waitForResponse((it) => it.request().method() === "PATCH" && it.ok());
  await member(3).getByLabel("Name", { exact: true }).press("Enter");
  await page.keyboard.press("End");
  await page.keyboard.type("-and");
  letThrough();
  await saved;
  await page.waitForTimeout(300);
  await page.keyboard.type("-more");
  assert.equal(await page.locator(":focus").inputValue(), "shipping-and-more");
  await see(page, "Unsaved changes");
  await press(page, "Discard my changes");

  await press(page, "Execute");
  await fill(page.getByRole("dialog"), "Request", "  ");
  await press(page.getByRole("dialog"), "Execute");
  await see(page.getByRole("dialog"), "the request is empty");
  await page.keyboard.press("Escape");

  await follow(page, "Collaborations");
  await follow(page, "New collaboration");
  await fill(page, "Name", "ladder");
  await choose("Router");
  await member(1)
    .getByLabel("Role")
    .locator("option:checked", { hasText: "router" })
    .waitFor({ state: "attached" });
  await choose("Cascade");
  for (const number of [1, 2]) await fill(member(number), "Name", `step ${number}`);
  await fill(member(1), "Samples that must agree", "2");
  const fold = member(2).getByText("Hand-offs, items, caps and nesting");
  await fold.click();
  await fill(member(2), "Its own token cap", "-1");
  await fold.click();
  await press(page, "Activate");
  await fill(member(2), "Its own token cap", "5000");
  await press(page, "Activate");
  await see(page, /^Saved$/);
  assert.match(page.url(), /teams\/ladder$/);

  await follow(page, "Agents and tasks");
  for (const attempt of [1, 2]) {
    await press(page, "Add remote agent");
    await fill(page.getByRole("dialog"), "Name", "..");
    await press(page.getByRole("dialog"), "Add");
    if (attempt === 1) await page.locator("dialog").waitFor({ state: "detached" });
  }
  await see(page.getByRole("dialog"), "already");
  await page.keyboard.press("Escape");
  await press(page, "Remove ..");
  await press(page.getByRole("dialog"), "Remove");
  await see(page, "No remote agents");
  await page.evaluate(() => (location.hash = "#/runs?stat=running"));
  await see(page.getByRole("alert"), "unknown field");
}, /400|409/);
