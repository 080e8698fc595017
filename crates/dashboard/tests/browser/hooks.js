import assert from "node:assert/strict";
import { follow, scene, see } from "./scene.js";

await scene(async (page) => {
  const modes = page.getByRole("region", { name: "Enforcement modes" }).locator("dd");
  await see(modes.nth(0), "guarded · clerk");
  await see(modes.nth(2), "careful · clerk");

  await follow(page, "Hooks");
  const rows = page.getByRole("region", { name: "Decisions" }).locator("tbody tr");
  for (const key of ["first", "second"])
    await see(rows.filter({ hasText: "Block" }), `{"key":"${key}"`);
  assert.equal(await page.getByRole("region", { name: "By agent" }).locator("tbody tr").count(), 2);
  await page.getByLabel("Team", { exact: true }).selectOption("careful");
  await rows.filter({ hasText: "Block" }).first().waitFor({ state: "detached" });
  assert.equal(await rows.count(), 1);
  await see(rows, "Denied");
  await see(rows, '{"key":"order"}');
});
