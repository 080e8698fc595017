import assert from "node:assert/strict";
import { execute, follow, press, scene, see, seeState } from "./scene.js";

await scene(async (page) => {
  await follow(page, "careful");
  await seeState(page, "Waiting");
  await press(page, "Approve");
  await seeState(page, "Completed");
  await see(page, "1 resume");

  await execute(page, "careful", "From the page");
  await seeState(page, "Needs you");
  await see(page.getByRole("region", { name: "Question" }), '{"key":"order"}');
  await press(page, "Approve");
  await seeState(page, "Completed");
  await see(page, "The user approved.");
  assert.equal(await page.getByText("1 resume").count(), 0);
});
