import assert from "node:assert/strict";
import { doubleClick, follow, press, scene, see, seeState } from "./scene.js";

await scene(async (page) => {
  await follow(page, "twice");
  const approvals = page.getByRole("button", { name: "Approve" });
  await approvals.nth(1).waitFor();
  await doubleClick(approvals.first());
  await see(page, "The user approved.");
  assert.equal(await approvals.count(), 1);
  await press(page, "Deny");
  await seeState(page, "Completed");

  await follow(page, "Collaborations");
  await follow(page, "trio");
  await doubleClick(page.getByRole("button", { name: "Remove member" }).first());
  assert.equal(await page.getByRole("button", { name: "Remove member" }).count(), 2);
  await press(page, "Discard my changes");
});
