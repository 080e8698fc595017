import assert from "node:assert/strict";
import { fill, follow, press, scene, see } from "./scene.js";

await scene(async (page) => {
  const log = page.getByRole("log");
  /** @param {string} text */
  async function say(text) {
    await fill(page, "Message", text);
    await page.keyboard.press("Control+Enter");
    await see(log, text);
  }
  await follow(page, "Threads");
  await press(page, "New thread");
  await fill(page.getByRole("dialog"), "Name", "order 7/b");
  await press(page.getByRole("dialog"), "Start");

  await page
    .getByLabel("Attach")
    .setInputFiles({ name: "order.txt", mimeType: "text/plain", buffer: Buffer.from("Two lamps") });
  await say("Here it is.");
  await see(log, "I have 1 files.");
  await see(log, "Two lamps");
  assert.equal(await page.getByLabel("Message", { exact: true }).inputValue(), "");

  await say("I want a refund.");
  await see(log, "greeter handed over to clerk: It is about money.");
  await press(log, "Approve");
  await see(log.getByRole("article", { name: "Answer of clerk" }), "Done:");

  await page.getByLabel("Team", { exact: true }).selectOption("stalling");
  await say("A poem, please.");
  await see(log.getByRole("article", { name: "Answer of poet" }), "Roses are red, and on on");
  await press(log, "Cancel run");
  await see(log, "not part of the thread");

  await page.reload();
  await see(log, "I have 1 files.");
  await follow(page, "Threads");
  await see(page.getByRole("row", { name: /order 7/ }), /^2$/);
  await follow(page, "order 7/b");
  await press(page, "Remove");
  await press(page.getByRole("dialog"), "Remove");
  await see(page, "No threads yet");
}, /404/);
