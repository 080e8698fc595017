// Times the page on a run of 100,000 events among 10,000 runs. It is no test.
//
//   node measure.js CHROMIUM FOLKMOOT

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { loadavg, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fill, launch, press, see } from "./scene.js";

const [EVENTS, RUNS, LONG_RUN] = [100_000, 10_000, "ffffffffffff"];
const folkmoot = resolve(process.argv[3]);
const home = mkdtempSync(join(tmpdir(), "folkmoot-"));
const options = { cwd: home, env: { FOLKMOOT_HOME: home } };

/** Copies a real run many times, and repeats its turns to make a long one. */
function writeTraces() {
  execFileSync(folkmoot, ["init", "debate", "-o", "team.toml"], options);
  const report = execFileSync(
    folkmoot,
    ["run", "team.toml", "Go", "--mock", "--json", "--quiet"],
    options,
  );
  const { trace } = JSON.parse(String(report));
  const [header, ...lines] = readFileSync(trace, "utf8").trim().split("\n");
  const [first, ...rest] = lines.map((line) => JSON.parse(line));
  /** @type {(id: string, name: string, later: object[], start: number) => void} */
  const write = (id, name, later, start) => {
    const records = [{ ...first, run_id: id, name }, ...later];
    const text = records.map((it, at) =>
      JSON.stringify({ ...it, seq: at + 1, unix_ms: start + at }),
    );
    writeFileSync(join(home, "traces", `${id}.jsonl`), `${header}\n${text.join("\n")}\n`);
  };
  rmSync(trace);
  for (let run = 1; run < RUNS; run++) {
    write(run.toString(16).padStart(12, "0"), `run ${run}`, rest, first.unix_ms - run * 200_000);
  }
  const body = rest.slice(0, -1);
  const repeated = Array.from({ length: EVENTS - 2 }, (_, at) => {
    const record = body[at % body.length];
    return { ...record, turn: record.turn && record.turn + 2 * Math.floor(at / body.length) };
  });
  write(LONG_RUN, "long", [...repeated, rest.at(-1)], first.unix_ms - EVENTS);
}

writeTraces();
const server = spawn(folkmoot, ["serve", "--port", "0"], options);
const browser = await launch();
try {
  const url = String(await once(server.stdout, "data")).trim();
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  page.setDefaultTimeout(600_000);
  /** @type {(what: string, act: () => Promise<unknown>, text: string | RegExp) => Promise<void>} */
  const time = async (what, act, text) => {
    const start = performance.now();
    await act();
    await page.waitForFunction(
      (it) => new RegExp(it).test(document.body.textContent ?? ""),
      new RegExp(text).source,
    );
    const millis = Math.round(performance.now() - start);
    console.log(`${what}: ${millis} ms, ${await page.locator("*").count()} elements`);
  };
  const go = (/** @type {string} */ view) => () =>
    page.evaluate((it) => (location.hash = it), view);

  await page.goto(`${url}#/teams`);
  await see(page, "No collaborations yet");
  await time("list, first read", go("/runs"), "1–50 of 10,000");
  await time("list, next page", () => press(page, "Next page"), "run 99");
  await time("list, search", () => fill(page, "Search", "run 7777"), "run 7777");
  await time("run, first read", go(`/runs/${LONG_RUN}`), "100,000 events");
  await time("run, last page", () => press(page, "Last page"), /–([\d,]+) of \1/);
  await time("run, a prompt", () => press(page, "Prompt"), "1 model call");
  await time("overview", go("/"), "Enforcement modes");
  await time("run, again", go(`/runs/${LONG_RUN}`), "100,000 events");
  console.log(`load average: ${loadavg()[0].toFixed(1)}`);
} finally {
  await browser.close();
  server.kill();
  await once(server, "exit");
  rmSync(home, { recursive: true });
}
