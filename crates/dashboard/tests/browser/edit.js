import { readFile, writeFile } from "node:fs/promises";
import { fill, follow, home, press, scene, see } from "./scene.js";

await scene(async (page) => {
  await follow(page, "Collaborations");
  await see(page.getByRole("article", { name: "broken" }), /broken\.toml:1:.*pattern/);
  await follow(page, "pair");
  await fill(page, "Description", "Mine");
  await see(page, "Unsaved changes");

  const path = `${home}/teams/pair.toml`;
  await writeFile(path, `# Theirs.\n${await readFile(path, "utf8")}`);
  await see(page, "The file has changed on disk");
  await press(page, "Save");
  await see(page.getByRole("alert"), "has changed since it was loaded");
  await press(page, "Discard my changes");

  const editor = page.getByRole("group", { name: "Member 2" });
  await editor.getByText("Model, tools and failures").click();
  await fill(editor, "Retries", "3");
  await press(editor, "Move up");
  await press(page, "Save");
  await see(page, /^Saved$/);
}, /409/);
