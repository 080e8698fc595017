// Where the money went.

import { h } from "../kit/dom.js";
import { compact, costOf, counted, day, dollars, tokensOf } from "../kit/format.js";

/** @typedef {{ of(spend: Spend): number, show(amount: number): string }} Measure */

/** @type {Record<string, Measure>} */
export const MEASURES = {
  cost: { of: (spend) => spend.cost_nanos, show: dollars },
  tokens: { of: tokensOf, show: compact },
};

/** @param {Tally} tally */
const inWords = ({ runs, spent }) =>
  `${costOf(spent)}, ${compact(tokensOf(spent))} tokens, ${counted(runs, "run")}`;

/**
 * The least round number that is no smaller than `amount`.
 * @param {number} amount
 */
function roundedUp(amount) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(2, amount)));
  return unit * ([1, 2, 3, 4, 6, 8].find((it) => it * unit >= amount) ?? 10);
}

/** @type {(report: SpendReport, measure: Measure) => VNode} */
export function spendChart({ days }, { of, show }) {
  const most = Math.max(...days.map((it) => of(it.spent)));
  const top = roundedUp(most);
  const columns = days.map((it) => {
    const label = `${day(it.unix_ms)}: ${inWords(it)}`;
    const bar = of(it.spent) > 0 && h("i", { style: { height: `${(100 * of(it.spent)) / top}%` } });
    return h("li", { title: label, "aria-label": label }, bar);
  });
  const dates = [days[0], days[days.length >> 1], days[days.length - 1]];
  return h(
    "div.chart",
    null,
    h(
      "div.scale",
      null,
      [top, top / 2, 0].map((it) => h("span", null, (most > 0 || it === 0) && show(it))),
    ),
    h("ol.columns", { "aria-label": "Spend by day" }, columns),
    h(
      "div.ticks",
      null,
      dates.map((it) => h("span", null, day(it.unix_ms))),
    ),
  );
}

/** @type {(report: SpendReport, measure: Measure) => VNode} */
export function spendByName({ names, spent }, { of, show }) {
  const largest = names.toSorted((one, other) => of(other.spent) - of(one.spent)).slice(0, 5);
  const rows = largest.map((it) =>
    h(
      "li",
      { title: inWords(it) },
      h("bdi", null, it.name ?? "Unnamed runs"),
      h("span.number", null, show(of(it.spent))),
      h(
        "div.gauge",
        null,
        h("i.spent", { style: { width: `${(100 * of(it.spent)) / (of(spent) || 1)}%` } }),
      ),
    ),
  );
  return h("ol.shares", null, rows);
}
