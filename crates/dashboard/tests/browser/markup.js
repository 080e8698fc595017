import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";
import { follow, home, press, scene, see, url } from "./scene.js";

const MARKUP = "<img src=x onerror=alert(1)></script><b>bold</b>";

/** @param {import("./scene.js").Page} page */
async function isOnlyText(page) {
  await see(page, MARKUP);
  assert.equal(
    await page.locator(":is(main, dialog) :is(img, b, script, [href^=javascript])").count(),
    0,
  );
}

/**
 * The text of the first step's last prompt.
 * @param {import("./scene.js").Page} page
 */
async function lastPrompt(page) {
  await press(page, "Prompt");
  await press(page.getByRole("dialog"), "Last page");
  await see(page.getByRole("dialog"), /^(\d)–\1 of \1$/);
  const text = await page.getByRole("dialog").textContent();
  await page.keyboard.press("Escape");
  return text;
}

/** @param {import("./scene.js").Page} page */
async function runIsOnlyText(page) {
  await see(page.getByRole("region", { name: "Result" }), `Said: ${MARKUP} Image: pixel run`);
  await page.locator("summary", { hasText: "shared_get" }).click();
  await see(page.locator("details[open] pre").last(), MARKUP);
  await isOnlyText(page);
}

await scene(async (page) => {
  for (const view of ["Collaborations", "Hooks", "Runs"]) {
    await follow(page, view);
    await see(page.getByRole("heading", { level: 1 }), view);
    await isOnlyText(page);
  }
  for (const name of [MARKUP, "pair"]) {
    await page.goto(url);
    await follow(page.getByRole("region", { name: "Recent runs" }), name);
    if (name === MARKUP) await runIsOnlyText(page);
    const prompt = await lastPrompt(page);

    const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Export")]);
    const path = `${home}/${download.suggestedFilename()}`;
    await download.saveAs(path);
    assert.ok(!(await readFile(path, "utf8")).includes(url.split("token=")[1]));
    await page.goto(pathToFileURL(path).href);
    if (name === MARKUP) await runIsOnlyText(page);
    assert.equal(await lastPrompt(page), prompt);
  }
});
