// What every script starts with: `node SCRIPT CHROMIUM URL HOME`.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

export const [executablePath, url, home] = process.argv.slice(2);

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {Page | import("playwright-core").Locator} Scope */

export const launch = () =>
  chromium.launch({ executablePath, timeout: 300_000, args: ["--disable-gpu"] });

/**
 * Opens the dashboard and plays `script`. An error in the console, an alert, or a request to
 * anywhere else fails it.
 * @param {(page: Page) => Promise<void>} script
 * @param {RegExp} [expected] The errors that the script causes on purpose.
 */
export async function scene(script, expected) {
  const browser = await launch();
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  /** @type {string[]} */
  const errors = [];
  page.setDefaultTimeout(Number(process.env.FOLKMOOT_TEST_PATIENCE_MS ?? 120_000));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(String(error.stack)));
  page.on("dialog", (dialog) => {
    errors.push(`a dialog of the type ${dialog.type()}`);
    return dialog.accept();
  });
  await page.route(
    (target) => target.protocol !== "file:" && target.origin !== new URL(url).origin,
    (route) => {
      errors.push(`a request to ${route.request().url()}`);
      return route.abort();
    },
  );
  try {
    await page.goto(url);
    await script(page);
    assert.deepEqual(
      errors.filter((error) => !expected?.test(error)),
      [],
    );
  } catch (error) {
    console.error(errors, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
}

/** @type {(scope: Scope, name: string) => Promise<void>} */
export const press = (scope, name) =>
  scope.getByRole("button", { name, exact: true }).first().click();

/** @type {(scope: Scope, name: string) => Promise<void>} */
export const follow = (scope, name) =>
  scope.getByRole("link", { name, exact: true }).first().click();

/** @type {(scope: Scope, label: string, text: string) => Promise<void>} */
export const fill = (scope, label, text) =>
  scope.getByLabel(label, { exact: true }).first().fill(text);

/** @type {(scope: Scope, text: string | RegExp) => Promise<void>} */
export const see = (scope, text) =>
  scope.getByText(text).filter({ visible: true }).first().waitFor();

/** @type {(scope: Scope, state: string) => Promise<void>} */
export const seeState = (scope, state) => see(scope.getByRole("heading", { level: 1 }), state);

/**
 * Two clicks on the spot where `control` is, as a hand makes them.
 * @param {import("playwright-core").Locator} control
 */
export async function doubleClick(control) {
  await control.click({ trial: true });
  const { x = 0, y = 0, width = 0, height = 0 } = (await control.boundingBox()) ?? {};
  for (const pause of [180, 900]) {
    await control.page().mouse.click(x + width / 2, y + height / 2);
    await control.page().waitForTimeout(pause);
  }
}

/** @type {(scope: import("playwright-core").Locator) => Promise<number>} */
export async function sumOf(scope) {
  const texts = await scope.allTextContents();
  return texts.reduce((sum, text) => sum + Number(/[\d,]+/.exec(text)?.[0].replaceAll(",", "")), 0);
}

/** @type {(page: Page) => Promise<void>} */
export async function openExport(page) {
  const download = page.waitForEvent("download");
  await press(page, "Export");
  await (await download).saveAs(`${home}/run.html`);
  await page.goto(`file://${home}/run.html`);
}

/** @type {(page: Page, team: string, request: string) => Promise<void>} */
export async function execute(page, team, request) {
  await follow(page, "Collaborations");
  await press(page.getByRole("article", { name: team }), "Execute");
  await fill(page.getByRole("dialog"), "Request", request);
  await press(page.getByRole("dialog"), "Execute");
}
