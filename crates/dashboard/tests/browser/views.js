import assert from "node:assert/strict";
import axe from "axe-core";
import { fill, follow, press, scene, see } from "./scene.js";

/** @type {[(string | RegExp)[], string][]} The links that lead to each view, and something that only its data can show. */
const VIEWS = [
  [["Overview"], "Where it went"],
  [["Collaborations"], "pair.toml"],
  [["Collaborations", "pair"], "agents.cognition"],
  [["Runs"], "Refund me"],
  [["Runs", "support"], "triage routed to billing: It is a refund."],
  [["Runs", "mapping"], "45 turns"],
  [["Threads"], "launch"],
  [["Threads", "launch"], "Announce it"],
  [["Evals"], "All evals"],
  [["Evals", /adder/], "Score against cost"],
  [["Evals", /adder/, "Case 2"], "What changed"],
  [["Spend"], "of 20K tokens"],
  [["Hooks"], "Message suppressed"],
  [["Agents and tasks"], "Write the parser"],
  [["Factory"], "Consensus 0.90"],
];

await scene(async (page) => {
  const backgrounds = new Set();
  for (const [colorScheme, width] of /** @type {const} */ ([
    ["light", 1360],
    ["dark", 360],
  ])) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    await page.setViewportSize({ width, height: 800 });
    for (const [links, text] of VIEWS) {
      for (const link of links)
        await page.getByRole("link", { name: link, exact: true }).first().click();
      await see(page, String(text));
      assert.ok(
        (await page.evaluate(() => document.documentElement.scrollWidth)) <= width,
        `${links} is too wide`,
      );
      await page.evaluate(axe.source);
      /** @type {import("axe-core").AxeResults} */
      const { violations } = await page.evaluate("axe.run()");
      const serious = violations.filter(
        (it) => it.impact === "serious" || it.impact === "critical",
      );
      assert.deepEqual(
        serious.map((it) => `${links}: ${it.id} ${it.nodes[0].html} ${it.nodes[0].failureSummary}`),
        [],
      );
      const shots = process.env.FOLKMOOT_TEST_SCREENSHOTS;
      if (shots)
        await page.screenshot({
          path: `${shots}/${colorScheme}-${String(links).replace(/\W+/g, "-")}.png`,
          fullPage: true,
        });
    }
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  }
  assert.equal(backgrounds.size, 2);
  await see(page.getByRole("article", { name: "parser" }), "Merged");
  await see(page.getByRole("article", { name: "parser" }), "A test fails.");
  await see(page.getByRole("article", { name: "docs" }), "Working");
  await page.setViewportSize({ width: 1360, height: 900 });

  await follow(page, "Hooks");
  await page.getByLabel("Hook", { exact: true }).selectOption("interagent-routing");
  await press(page, "Block");
  await page.waitForFunction(
    () => document.querySelectorAll("[aria-label=Decisions] tbody tr").length === 1,
  );

  await follow(page, "Agents and tasks");
  await press(page, "Add profile");
  await fill(page.getByRole("dialog"), "Name", "reviewer");
  await fill(page.getByRole("dialog"), "Model", "lab/qwen");
  await press(page.getByRole("dialog"), "Add");
  await press(page, "Check reviewer");
  await see(page, "Healthy");
  await press(page, "Add remote agent");
  await fill(page.getByRole("dialog"), "Name", "translator");
  await press(page.getByRole("dialog"), "Add");
  await press(page, "Remove translator");
  await press(page.getByRole("dialog"), "Remove");
  await page.getByRole("row", { name: "translator" }).waitFor({ state: "detached" });
  await press(page, "Plan the launch");
  await fill(page.getByRole("dialog"), "Your answer", "Friday");
  await press(page.getByRole("dialog"), "Answer");
  await see(page, "Input required 0");
  await page.locator("dialog").waitFor({ state: "detached" });

  // From here on there is no pointer.
  /** @param {string} text */
  async function tabTo(text) {
    for (let presses = 0; presses < 40; presses++) {
      await page.keyboard.press("Tab");
      if ((await page.evaluate(() => document.activeElement?.textContent)) === text) return;
    }
    assert.fail(`Tab never reaches ${text}`);
  }
  await page.keyboard.type("gc");
  await see(page, "pair.toml");
  await tabTo("pair");
  await tabTo("Execute");
  await page.keyboard.press("Enter");
  await page.keyboard.type("By keyboard");
  await page.keyboard.press("Control+Enter");
  await see(page.getByRole("region", { name: "Result" }), "Short.");
  await tabTo("Prompt");
  await page.keyboard.press("Enter");
  await see(page.getByRole("dialog"), "By keyboard");
  await page.keyboard.press("Escape");
  assert.equal(await page.locator(":focus-visible").textContent(), "Prompt");
});
