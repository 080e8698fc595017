import assert from "node:assert/strict";
import { fill, follow, press, scene, see } from "./scene.js";

await scene(async (page) => {
  await page.setViewportSize({ width: 1024, height: 768 });
  await follow(page, "pair");
  await press(page.getByRole("article", { name: "Step 1: writer" }), "Prompt");
  await press(page.getByRole("dialog"), "Next page");
  await see(page.getByRole("dialog"), "Pin 1: date");
  await page.keyboard.press("Escape");

  await press(page.getByRole("article", { name: "Step 2: editor" }), "Fork");
  await fill(page.getByRole("dialog"), "Model", "lab/big");
  await press(page.getByRole("dialog"), "Fork");
  const [fork, changed] = ["Second run", "What changed"].map((name) =>
    page.getByRole("region", { name }),
  );
  await see(fork, "Completed");
  await see(fork, /Fork of .* at step 2/);
  await see(changed.locator("ins"), "lab/big");
  await see(changed.locator("ins"), "And sweet.");
  const box = await changed.boundingBox();
  assert.ok(box && box.y + box.height < 768, "what changed is on the first screen");
  await see(page, "1 equal step");
  const sides = page.getByRole("article", { name: "editor in both runs" }).locator(".marked");
  const [left, right] = [await sides.first().boundingBox(), await sides.last().boundingBox()];
  assert.equal(left?.y, right?.y);
  assert.deepEqual(await sides.allTextContents(), ["Short.", "Short. And sweet."]);

  await page.getByRole("region", { name: "First run" }).getByRole("link").click();
  await press(page, "Compare");
  await see(page.getByRole("dialog"), /Fork of .* at step 2 · 50 tokens/);
  await press(page.getByRole("dialog"), "Compare");
  await see(page, "1 step differs.");
});
