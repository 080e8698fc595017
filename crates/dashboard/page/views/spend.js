// Where the money went.

import { h } from "../kit/dom.js";
import { segments } from "../kit/fields.js";
import {
  compact,
  costOf,
  counted,
  day,
  dollars,
  tokensIn,
  tokensOf,
  without,
} from "../kit/format.js";

/** @typedef {{ of(spend: Spend): number, show(amount: number): string, inFull(spend: Spend): string }} Measure */

/** @type {Record<string, Measure>} */
const MEASURES = {
  cost: { of: (spend) => spend.cost_nanos, show: dollars, inFull: costOf },
  tokens: { of: tokensOf, show: compact, inFull: tokensIn },
};

/** Keeps the choice between cost and tokens. Until it is made, cost shows only if every call has one. */
export function measureChoice() {
  let chosen = "";
  /** @type {(report: SpendReport) => [Measure, VNode]} */
  return ({ spent }) => {
    const name = chosen || (spent.cost_nanos > 0 && !spent.unpriced_calls ? "cost" : "tokens");
    return [
      MEASURES[name],
      segments(
        "Measure",
        [
          ["cost", "Cost"],
          ["tokens", "Tokens"],
        ],
        name,
        (it) => (chosen = it),
      ),
    ];
  };
}

/** @param {Tally} tally */
const inWords = ({ runs, spent }) =>
  `${costOf(spent)}, ${tokensIn(spent)} tokens, ${counted(runs, "run")}`;

/**
 * The least round number that is no smaller than `amount`.
 * @param {number} amount
 */
export function roundedUp(amount) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(2, amount)));
  return unit * ([1, 2, 3, 4, 6, 8].find((it) => it * unit >= amount) ?? 10);
}

/** @type {(report: SpendReport, measure: Measure) => VNode} */
export function spendChart({ days }, { of, show }) {
  const date = (/** @type {{ unix_ms: number }} */ it) => day(it.unix_ms, "UTC");
  const most = Math.max(...days.map((it) => of(it.spent)));
  const top = roundedUp(most);
  const columns = days.map((it) => {
    const label = `${date(it)}: ${inWords(it)}`;
    const bar = of(it.spent) > 0 && h("i", { style: { height: `${(100 * of(it.spent)) / top}%` } });
    return h("li", { title: label, "aria-label": label }, bar);
  });
  const dates = [...new Set([days[0], days[days.length >> 1], days[days.length - 1]])];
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
      dates.map((it) => h("span", null, date(it))),
    ),
  );
}

/**
 * The largest groups, and the rest as one row, so that the rows add up to the total.
 * @type {(report: SpendReport, by: "names" | "models" | "labels", measure: Measure, most: number) => VNode}
 */
export function shares(report, by, { of, inFull }, most) {
  const groups = report[by] ?? [];
  const largest = groups.toSorted((one, other) => of(other.spent) - of(one.spent)).slice(0, most);
  const others = groups.length - largest.length + (report.others[by]?.count ?? 0);
  /** @type {(name: string, spent: Spend, title?: string) => VNode} */
  const row = (name, spent, title) =>
    h(
      "li",
      { title },
      h("bdi", null, name),
      h("span.number", null, inFull(spent)),
      h(
        "div.gauge",
        null,
        h("i.spent", { style: { width: `${(100 * of(spent)) / (of(report.spent) || 1)}%` } }),
      ),
    );
  const unnamed = by === "labels" ? "Without this label" : "Unnamed runs";
  const rows = largest.map((it) => row(it.name ?? unnamed, it.spent, inWords(it)));
  const rest =
    others > 0 &&
    row(
      counted(others, "other"),
      without(
        report.spent,
        largest.map((it) => it.spent),
      ),
    );
  return rows.length
    ? h("ol.shares", null, rows, rest)
    : h("p.caption.padded", null, "Nothing was spent.");
}
