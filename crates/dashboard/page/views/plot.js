// An eval's arms, by their score and their cost. The table below it has the same figures.

import { h } from "../kit/dom.js";
import { compact, dollars, percent } from "../kit/format.js";
import { roundedUp } from "./spend.js";

/** @param {Arm[]} arms */
export function scoreAgainstCost(arms) {
  const scored = arms.filter((arm) => arm.score !== null);
  const isInDollars =
    scored.every((arm) => arm.usd_per_run !== null) && scored.some((arm) => arm.usd_per_run);
  const costOfRun = (/** @type {Arm} */ arm) =>
    isInDollars ? (arm.usd_per_run ?? 0) * 1e9 : (arm.tokens_per_run ?? 0);
  const most = roundedUp(1.1 * Math.max(0, ...scored.map(costOfRun)));
  const points = scored.map((arm) => {
    const [low, high] = arm.interval ?? [0, 1];
    const left = `${(100 * costOfRun(arm)) / most}%`;
    return [
      h("i.interval", {
        style: { left, bottom: `${100 * low}%`, height: `${100 * (high - low)}%` },
      }),
      // Points often lie close together, so they have numbers, and the table has their names.
      h(
        "b.point",
        { title: arm.name, style: { left, bottom: `${100 * (arm.score ?? 0)}%` } },
        arms.indexOf(arm) + 1,
      ),
    ];
  });
  const [show, unit] = isInDollars ? [dollars, "a run"] : [compact, "tokens a run"];
  return h(
    "div.chart.plot",
    { role: "img", "aria-label": "Score against cost" },
    h(
      "div.scale",
      null,
      [1, 0.5, 0].map((it) => h("span", null, percent(it))),
    ),
    h("div.columns", null, points),
    h(
      "div.ticks",
      null,
      h("span", null, "0"),
      h("span", null, show(most / 2)),
      h("span", null, `${show(most)} ${unit}`),
    ),
  );
}
