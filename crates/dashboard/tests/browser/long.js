import assert from "node:assert/strict";
import { follow, press, scene, see } from "./scene.js";

await scene(async (page) => {
  await follow(page, "long");
  await see(page, "1–40 of 130");
  await press(page, "Last page");
  await see(page, "Turn 130");
  assert.equal(await page.getByRole("article").count(), 40);
  await press(page, "First page");
  await see(page, "1–40 of 130");
  await page.locator(".track .span").last().click();
  await page.locator("article:focus").waitFor();

  /** @type {(string | undefined)[]} */
  const lastIds = [];
  await page.route("**/events", (route) => {
    lastIds.push(route.request().headers()["last-event-id"]);
    const cutShort = 'event: record\ndata: {}\nid: 3\n\nevent: record\nid: 4\ndata: {"se';
    return lastIds.length === 1 ? route.fulfill({ body: cutShort }) : route.continue();
  });
  await follow(page, "Runs");
  await follow(page, "stalling");
  await see(page, "Roses are red, and");
  assert.equal(lastIds[1], "3");
});
