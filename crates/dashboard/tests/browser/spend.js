import assert from "node:assert/strict";
import { fill, follow, press, scene, see, sumOf } from "./scene.js";

await scene(async (page) => {
  const shares = page.getByRole("region", { name: "Where it went" }).locator("li");
  await see(shares.first(), "billed");
  await see(shares.last(), "4 others");
  await press(page, "Tokens");
  await see(shares.first(), /^100$/);
  const total = await sumOf(page.locator(".tile", { hasText: "model calls" }).locator(".figure"));
  assert.equal(await sumOf(shares.locator(".number")), total);

  await follow(page, "Spend");
  await see(page.getByRole("region", { name: "daily" }), "100 of 20K tokens");
  await press(page, "Tokens");
  await see(
    page.getByRole("region", { name: "By label" }).locator("li", { hasText: "acme" }),
    /^100$/,
  );
  for (const name of ["By team", "By model", "By label"])
    assert.equal(await sumOf(page.getByRole("region", { name }).locator("li .number")), total);

  await follow(page, "Runs");
  const rows = page.locator("tbody tr");
  await rows.nth(9).waitFor();
  await fill(page, "Label", "customer=acme");
  await rows.nth(2).waitFor({ state: "detached" });
  await rows
    .first()
    .getByRole("button", { name: /^Remove/ })
    .click();
  await press(page.getByRole("dialog"), "Remove");
  await rows.nth(1).waitFor({ state: "detached" });
  await fill(page, "To", "2020-01-01");
  await see(page, "No run matches");
  await follow(page, "Overview");
  await see(page, "10 runs");
});
