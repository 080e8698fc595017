// Times every view in a home of 100,000 runs, two of which map 10,000 items. It is no test.
//
//   node measure.js CHROMIUM FOLKMOOT

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { loadavg, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { fill, launch, press, see } from "./scene.js";

const [ITEMS, RUNS] = [10_000, 100_000];
const SOLO = `pattern = "sequential"\nagents = [{ name = "clerk" }]`;
const MAPPING = `pattern = "sequential"
budget = { max_tokens = 10_000_000, max_calls = 20_000 }
agents = [
  { name = "lister", system = "List.", output_schema = { type = "object" } },
  { name = "reader", for_each = "/items" },
]`;
const folkmoot = resolve(process.argv[3]);
const home = mkdtempSync(join(tmpdir(), "folkmoot-"));
const options = { cwd: home, env: { FOLKMOOT_HOME: home }, maxBuffer: Infinity };

/** @type {(...args: string[]) => Promise<Record<string, string>>} */
const command = async (...args) =>
  JSON.parse((await promisify(execFile)(folkmoot, [...args, "--json", "--quiet"], options)).stdout);

const provider = createServer(async (request, response) => {
  const { messages } = /** @type {{ messages: { content: string }[] }} */ (await json(request));
  const content = messages[0].content.startsWith("List.")
    ? JSON.stringify({ items: [...Array(ITEMS).keys()] })
    : "It is fine.";
  const event = {
    choices: [{ delta: { content }, finish_reason: "stop" }],
    usage: { prompt_tokens: 40, completion_tokens: 4 },
  };
  response.setHeader("content-type", "text/event-stream");
  response.end(`data: ${JSON.stringify(event)}\n\ndata: [DONE]\n\n`);
});

/** Makes one run of each kind, and copies the simplest. */
async function fillHome() {
  await once(provider.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (provider.address());
  const lab = `{ base_url = "http://127.0.0.1:${port}", context_window = 200_000 }`;
  mkdirSync(join(home, "teams"));
  for (const [name, text] of [
    ["config.toml", `model = "lab/small"\nproviders.lab = ${lab}`],
    ["teams/solo.toml", SOLO],
    ["teams/mapping.toml", MAPPING],
    ["cases.csv", `input,target\n${"How is it?,fine\n".repeat(100)}`],
  ]) {
    writeFileSync(join(home, name), text);
  }
  const first = await command("run", "teams/solo.toml", "Marker");
  const trace = readFileSync(first.trace, "utf8");
  for (let run = 5; run < RUNS; run++) {
    const id = run.toString(16).padStart(12, "0");
    const copy = trace.replaceAll(first.run_id, id).replaceAll("Marker", `order ${run}`);
    writeFileSync(join(home, "traces", `${id}.jsonl`), copy);
  }
  await command("run", "teams/solo.toml", "Hello", "--thread", "talk");
  const evaluated = await command("eval", "cases.csv", "teams/solo.toml", "--score", "contains");
  const mapped = await command("run", "teams/mapping.toml", "Read them");
  const again = await command("run", "teams/mapping.toml", "Read them again");
  provider.close();
  // The first list makes the index, which the benchmark of a full home times.
  await promisify(execFile)(folkmoot, ["trace", "list"], options);
  return [evaluated.eval_id, mapped.run_id, again.run_id];
}

const [evaluated, mapped, again] = await fillHome();
const server = spawn(folkmoot, ["serve", "--port", "0"], options);
const browser = await launch();
try {
  const url = String(await once(server.stdout, "data")).trim();
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  /** @type {(what: string, act: () => Promise<unknown>, text: string | RegExp) => Promise<void>} */
  const time = async (what, act, text) => {
    const start = performance.now();
    await act();
    await page.waitForFunction(
      (it) => new RegExp(it).test(document.querySelector("main")?.textContent ?? ""),
      new RegExp(text).source,
    );
    const millis = Math.round(performance.now() - start);
    console.log(`${what}: ${millis} ms, ${await page.locator("*").count()} elements`);
  };
  const go = (/** @type {string} */ view) => () =>
    page.evaluate((it) => (location.hash = it), view);

  await page.goto(`${url}#/agents`);
  await see(page, "No profiles");
  for (const visit of ["first", "second"]) {
    console.log(`The ${visit} visit`);
    await time("runs", go("/runs"), /1–50 of [\d,]{7}/);
    await time("runs, next page", () => press(page, "Next page"), "51–100 of");
    await time("runs, search", () => fill(page, "Search", "order 77777"), "order 77777");
    await time("the mapped run", go(`/runs/${mapped}`), "10,000 turns");
    await time("two compared", go(`/runs/${mapped}?beside=${again}`), "What changed");
    await time("overview", go("/"), /Spend by day.*Enforcement modes/);
    await time("collaborations", go("/teams"), "mapping.toml");
    await time("threads", go("/threads"), "Messages");
    await time("a thread", go("/threads/talk"), "It is fine");
    await time("evals", go("/evals"), "eval: ");
    await time("an eval", go(`/evals/${evaluated}`), "100 of 100 runs");
    await time("spend", go("/spend"), "lab/small");
    await time("hooks", go("/hooks"), /By agent|No decisions/);
    await time("factory", go("/factory"), "No factory has run");
    await time("agents and tasks", go("/agents"), "No profiles");
  }
  console.log(`load average: ${loadavg()[0].toFixed(1)}`);
} finally {
  await browser.close();
  server.kill();
  await once(server, "exit");
  rmSync(home, { recursive: true });
}
