import assert from "node:assert/strict";
import { follow, openExport, press, scene, see } from "./scene.js";

await scene(async (page) => {
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  const result = page.getByRole("region", { name: "Result" });
  await follow(page, "quoted");
  await see(result, "See rel (src/main.rs) for 2*3*4.");
  await see(result, "[2]: https://example.com/two");
  await result.getByText("As written").click();
  await see(result, "[rel](src/main.rs)");
  await press(result, "Copy");
  await see(result, "Copied");
  assert.match(await page.evaluate(() => navigator.clipboard.readText()), /^See \[rel\].*two$/s);

  await follow(page, "Runs");
  await follow(page, "rambling");
  await openExport(page);
  const step = page.getByRole("article", { name: "Step 1: clerk" });
  await step.getByText("All 150,007 characters").click();
  await see(step, /word the end$/);
});
