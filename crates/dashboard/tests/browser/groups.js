import assert from "node:assert/strict";
import { follow, openExport, press, scene, see, sumOf } from "./scene.js";

await scene(async (page) => {
  async function look() {
    const items = page.locator(".group", { hasText: "45 turns" });
    await see(page, /\d of \d answers agree/);
    assert.deepEqual(await page.locator(".lane .agent").allTextContents(), [
      "lister",
      "reader",
      "jury",
    ]);
    assert.equal(await page.locator("article.turn").count(), 1);
    const total = await sumOf(page.getByRole("group", { name: "Tokens" }).locator(".figure"));
    assert.equal(
      await sumOf(page.locator(".group > summary .number, article.turn > header .number")),
      total,
    );
    await items.locator("summary").first().click();
    await press(items, "Last page");
    await items.getByRole("article", { name: /reader\/#45/ }).waitFor();
  }
  await follow(page, "mapping");
  await look();
  await openExport(page);
  await look();
});
