import assert from "node:assert/strict";
import { execute, fill, follow, press, scene, see, seeState } from "./scene.js";

await scene(async (page) => {
  await follow(page, "Build a team");
  assert.doesNotMatch(page.url(), /token/);
  await fill(page, "Name", "Poems");
  await fill(page, "Cost cap in US dollars", "2.5");
  const [writer, poet] = [1, 2].map((it) => page.getByRole("group", { name: `Member ${it}` }));
  await fill(writer, "Name", "writer");
  await fill(writer, "System prompt", "Write.");
  await fill(poet, "Name", "poet");
  await poet.getByText("Model, tools and failures").click();
  await fill(poet, "Model", "slow/poet");
  await press(page, "Save draft");
  await seeState(page, "Draft");
  assert.equal(await page.getByRole("button", { name: "Execute" }).count(), 0);
  await press(page, "Activate");
  await seeState(page, "Active");

  await execute(page, "Poems", "Autumn");
  await see(page.getByRole("article", { name: "Step 1: writer" }).locator("strong"), "long");
  // This reply never ends, so only the stream can have brought it.
  await see(page.getByRole("article", { name: "Step 2: poet" }).locator("strong"), "red");
  await see(page.getByRole("group", { name: "Cost" }), "of $2.50");
  await see(page.getByRole("group", { name: "Tokens" }), /held · .* left/);
  await press(page, "Cancel run");
  await seeState(page, "Cancelled");

  await press(page, "Resume");
  await fill(page.getByRole("dialog"), "Model", "mock/mock");
  await press(page.getByRole("dialog"), "Resume");
  await seeState(page, "Completed");
});
