// One eval: how far it is, its verdict, and the cases on which its arms differ.

import { call, link, path, watch } from "../api.js";
import { h } from "../kit/dom.js";
import { crumbs, loaded, table } from "../kit/fields.js";
import { counted, dollars, grouped, percent, shortId } from "../kit/format.js";
import { card, heading, moment, notice, status } from "../kit/parts.js";
import { runActions } from "../run/actions.js";
import { meter } from "../run/meter.js";
import { scoreAgainstCost } from "./plot.js";

/** @type {View} */
export function evalView({ id, signal }) {
  let readAs = "";
  /** @type {Eval} */
  let found;
  const both = watch(signal, async () => {
    /** @type {Run} */
    const run = await call(path(["runs", id]));
    if (readAs !== `${run.seq} ${run.state}`) found = await call(path(["evals", id]));
    readAs = `${run.seq} ${run.state}`;
    return { run, found };
  });
  const { controls, notices } = runActions(both.reload);
  return () => [
    crumbs("Evals", "#/evals", shortId(id)),
    loaded(both, ({ run, found: { done, planned, flips, report } }) => [
      heading(
        [h("bdi", null, run.name ?? "Eval"), status(run.state)],
        [
          h("span", null, "Started ", moment(run.started_unix_ms)),
          h("span", null, `Scored by ${report.scorer}`),
        ],
        h("a.button", { href: link(["runs", run.id]) }, "All its runs"),
        controls(run),
      ),
      run.error && notice(run.state === "failed" ? "bad" : "warn", run.error),
      h("div.stack", null, notices?.(run)),
      card(
        run.state === "running" ? "Progress" : "Verdict",
        h("span.caption", { role: "status" }, `${grouped(done)} of ${counted(planned, "run")}`),
        run.state === "running"
          ? h(
              "div.padded",
              null,
              h("div.gauge", null, h("i.spent", { style: { width: percent(done / planned) } })),
            )
          : h("p.verdict", null, report.summary),
      ),
      meter(run, run.elapsed_ms),
      card(
        run.state === "running" ? "Score against cost, so far" : "Score against cost",
        h("span.caption", null, "Each line is a 95% interval."),
        scoreAgainstCost(report.arms),
        armTable(report.arms),
      ),
      run.state !== "running" && report.comparisons.map((it, at) => comparisonCard(it, flips[at])),
    ]),
  ];
}

/** @param {Arm[]} arms */
const armTable = (arms) =>
  table(arms, (it) => it.name, [
    ["Arm", "main", (it) => h("bdi", null, `${arms.indexOf(it) + 1}. ${it.name}`)],
    ["Score", "number", (it) => (it.score === null ? "–" : percent(it.score))],
    ["Interval", "number optional", (it) => it.interval?.map(percent).join(" to ")],
    ["Cases", "number optional", (it) => grouped(it.cases)],
    ["Failed or capped", "number optional", (it) => grouped(it.failures + it.capped)],
    [
      "Tokens a run",
      "number",
      (it) => (it.tokens_per_run === null ? "–" : grouped(Math.round(it.tokens_per_run))),
    ],
    [
      "Cost a run",
      "number optional",
      (it) => (it.usd_per_run === null ? "unpriced" : dollars(it.usd_per_run * 1e9)),
    ],
  ]);

/** @type {(comparison: ArmComparison, flips: number) => VNode} */
function comparisonCard({ arm, against, verdict, difference, interval, flipped }, flips) {
  const points = (/** @type {number} */ share) =>
    `${share < 0 ? "−" : "+"}${Math.abs(Math.round(share * 100))}`;
  const target = (/** @type {Flip} */ it) =>
    link(["runs", it.against_run_id], { beside: it.run_id });
  return card(
    `${arm} against ${against}`,
    [
      h(
        "span.caption",
        null,
        `${points(difference)} points (${interval.map(points).join(" to ")})`,
      ),
      status(verdict),
    ],
    flips === 0
      ? h("p.caption.padded", null, "They scored the same on every case.")
      : table(flipped, (it) => it.run_id, [
          [
            "Case on which they differ",
            "main",
            (it) => h("a.cover", { href: target(it) }, `Case ${it.id}`),
          ],
          [arm, "number name", (it) => percent(it.score)],
          [against, "number name", (it) => percent(it.against_score)],
        ]),
    flips > flipped.length &&
      h("p.caption.padded", null, `These are the first ${flipped.length} of ${grouped(flips)}.`),
  );
}
