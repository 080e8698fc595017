import assert from "node:assert/strict";
import { fill, follow, press, scene, see, seeState } from "./scene.js";

await scene(async (page) => {
  const dialog = page.getByRole("dialog");
  const choose = (/** @type {string} */ text) =>
    dialog
      .locator("[type=file]")
      .setInputFiles({ name: "sums.csv", mimeType: "text/csv", buffer: Buffer.from(text) });
  await follow(page, "Evals");
  await press(page, "New eval");
  await choose("question,target\n1+1,2");
  await dialog.getByLabel("Other team").selectOption("guesser");
  await dialog.getByRole("checkbox").uncheck();
  await press(dialog, "Start");
  await see(dialog.getByRole("alert"), /sums\.csv:\d.*question/);

  await choose(
    `input,target\n1+1,2\n${[2, 3, 4, 5, 6, 7, 8].map((it) => `${it}-${it}+4,4`).join("\n")}`,
  );
  await fill(dialog, "Token cap", "600");
  await press(dialog, "Start");
  await seeState(page, "Budget exhausted");
  await press(page, "Resume");
  await fill(dialog, "Token cap", "100000");
  await press(dialog, "Resume");
  await seeState(page, "Completed");
  await see(page, "16 of 16 runs");
  await see(page.getByRole("region", { name: "Verdict" }), "88 points above guesser");
  assert.equal(
    await page.getByRole("img", { name: "Score against cost" }).locator(".point").count(),
    2,
  );

  await follow(page, "Case 3");
  const changed = page.getByRole("region", { name: "What changed" });
  await see(changed.locator("del"), "Guess.");
  await see(changed.locator("ins"), /^4$/);
  await page.getByRole("region", { name: "Second run" }).getByRole("link").click();
  await see(page.getByRole("region", { name: "Result" }), /^4$/);
}, /400/);
