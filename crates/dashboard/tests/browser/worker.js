import assert from "node:assert/strict";
import { fill, follow, press, scene, see, seeState } from "./scene.js";

await scene(async (page) => {
  await page.getByRole("link", { name: /planner: task/ }).click();
  await seeState(page, "Waiting");
  await follow(page, "Agents and tasks");
  await press(page, "Plan it");
  await fill(page.getByRole("dialog"), "Your answer", "Friday");
  await press(page.getByRole("dialog"), "Answer");
  await page.locator("dialog").waitFor({ state: "detached" });
  await page.goBack();
  await seeState(page, "Completed");
  await see(page.getByRole("region", { name: "Result" }), "Done: Friday");
  await see(page.getByRole("group", { name: "Tokens" }), "100");
  assert.equal(await page.getByText("Waiting", { exact: true }).count(), 0);
  await follow(page, "Overview");
  await page
    .getByRole("region", { name: "Where it went" })
    .getByText("planner", { exact: true })
    .waitFor();
});
