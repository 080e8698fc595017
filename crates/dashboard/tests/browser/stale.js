import assert from "node:assert/strict";
import { follow, press, scene, see, seeState, url } from "./scene.js";

await scene(async (page) => {
  await follow(page, "2 more");
  await press(page, "Waiting");
  await see(page.getByRole("row", { name: /asking/ }), "Needs you");
  await follow(page, "careful");
  await press(page, "Cancel run");
  await seeState(page, "Cancelled");

  await follow(page, "Collaborations");
  await see(page.getByRole("article", { name: "keyless" }), "Broken");

  await follow(page, "Agents and tasks");
  await see(page.getByRole("row", { name: /Abandoned work/ }), "Worker lost");
  await page.getByRole("button", { name: /^Assigned/ }).click();
  await press(page, "Write the parser");
  const id = await page.getByRole("dialog").locator("code").first().textContent();
  const { origin, search } = new URL(url);
  assert.ok((await fetch(`${origin}/api/v1/tasks/${id}/cancel${search}`, { method: "POST" })).ok);
  await see(page.getByRole("dialog"), /^Cancelled$/);
  await page.keyboard.press("Escape");

  // A worker answers a check, and then goes away.
  let isOnline = true;
  const agents = () => ({
    items: [{ name: "far", workers: [{ host: "h", is_online: isOnline }] }],
    total: 1,
  });
  await page.route(/agents\?/, (route) => route.fulfill({ json: agents() }));
  await page.route(/far\/check/, (route) => route.fulfill({ json: { is_healthy: true } }));
  await press(page, "Check far");
  await see(page, /Checked just now/);
  isOnline = false;
  await see(page, "Offline");
  assert.equal(await page.getByText("Healthy").count(), 0);

  await page.route("**/api/**", (route) => route.abort());
  await see(page.getByRole("alert"), "What you see is from");
}, /ERR_FAILED/);
