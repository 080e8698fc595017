import { follow, scene, see, url } from "./scene.js";

const ADVICE = {
  Overview: "folkmoot ask --mock",
  Collaborations: "put a team file in",
  Runs: "No runs yet",
  Hooks: "No decisions yet",
  "Agents and tasks": "folkmoot task delegate",
  Factory: "folkmoot factory plan.toml",
};

await scene(async (page) => {
  for (const [view, advice] of Object.entries(ADVICE)) {
    await follow(page, view);
    await see(page, advice);
  }
  await page.goto(new URL("/#/runs/abc", url).href);
  await see(page.getByRole("alert"), "no run or trace file is called abc");

  await page.route("**/api/**", (route) => route.abort());
  await follow(page, "Runs");
  await see(page.getByRole("alert"), "The server does not answer");
  await page.unroute("**/api/**");
  await see(page, "No runs yet");

  await page.goto(`${url}0`);
  await see(page, "This page needs its token");
}, /404|401|ERR_FAILED/);
