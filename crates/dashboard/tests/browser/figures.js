import assert from "node:assert/strict";
import { fill, follow, press, scene, see, seeState, sumOf } from "./scene.js";

await scene(async (page) => {
  async function assertPartsAddUp() {
    const total = await sumOf(page.getByRole("group", { name: "Tokens" }).locator(".figure"));
    assert.ok(total > 0);
    assert.equal(await sumOf(page.locator("article.turn > header .number")), total);
    assert.equal(await sumOf(page.locator(".lane:not(.axis) > :nth-child(3)")), total);
  }
  /** @type {(caps: Record<string, string>) => Promise<void>} */
  async function resume(caps) {
    await press(page, "Resume");
    for (const [label, cap] of Object.entries(caps))
      await fill(page.getByRole("dialog"), label, cap);
    await press(page.getByRole("dialog"), "Resume");
    await seeState(page, "Completed");
  }

  await follow(page, "debate");
  await seeState(page, "Budget exhausted");
  await resume({ "Most model calls": "20", "Most seconds from now": "600" });
  await see(page.getByRole("group", { name: "Time" }), "of 10 min");
  await page.getByRole("article", { name: "Superseded by a resume: judge" }).waitFor();
  await assertPartsAddUp();

  await follow(page, "Runs");
  await follow(page, "killed");
  await seeState(page, "Interrupted");
  await assertPartsAddUp();
  await resume({});
  await assertPartsAddUp();

  await follow(page, "Runs");
  await follow(page, "stalling");
  await see(page, "Roses are");
  await press(page, "Cancel run");
  await seeState(page, "Cancelled");
  await see(page.getByRole("group", { name: "Cost" }), /^~\$/);
  await see(page.getByRole("group", { name: "Cost" }), "estimated");
  await assertPartsAddUp();
});
