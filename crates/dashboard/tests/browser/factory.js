import { fill, follow, press, scene, see } from "./scene.js";

await scene(async (page) => {
  await follow(page, "Factory");
  await fill(page, "Reason for denying (optional)", "Not this week.");
  await press(page, "Deny");
  const gate = page.getByRole("article", { name: "Gate, attempt 1" });
  await see(gate, /^Denied$/);
  await see(gate, "Not this week.");
  await see(page.getByRole("alert"), /rework/);
});
