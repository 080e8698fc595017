import { follow, press, scene, see, seeState } from "./scene.js";

await scene(async (page) => {
  await follow(page, "pair");
  await press(page.getByRole("article", { name: "Step 1: writer" }), "Prompt");
  await press(page.getByRole("dialog"), "Next page");
  await see(page.getByRole("dialog"), "Pin 1: date");
  await page.keyboard.press("Escape");

  await press(page.getByRole("article", { name: "Step 2: editor" }), "Fork");
  await press(page.getByRole("dialog"), "Fork");
  const fork = page.locator(".pane").nth(1);
  await seeState(fork, "Completed");
  await see(fork, /Fork of .* at step 2/);
  await see(fork.getByRole("article", { name: "Step 1: writer" }), "Reused at no cost");

  await page.getByRole("link", { name: /alone/ }).last().click();
  await fork.waitFor({ state: "detached" });
  await press(page, "Compare");
  await press(page.getByRole("dialog"), "Compare");
  await see(fork.getByRole("article", { name: "Step 1: writer" }), "100 tokens");
});
