// Spend by day, team, model and label, and how the shared budgets stand.

import { call, path, watch } from "../api.js";
import { h } from "../kit/dom.js";
import { field, loaded, segments } from "../kit/fields.js";
import { compact, costOf, counted, dollars, grouped, tokensIn, tokensOf } from "../kit/format.js";
import { card, code, empty, heading } from "../kit/parts.js";
import { measureChoice, shares, spendChart } from "./spend.js";

/** @type {[string, string][]} */
const SPANS = ["1", "7", "30", "90", "365"].map((days) => [
  days,
  days === "1" ? "Today" : `${days} days`,
]);

/** @type {View} */
export function spendView({ signal }) {
  /** @type {Table} */
  const asked = { days: "30" };
  /** @type {Resource<SpendReport>} */
  const spend = watch(signal, async () => {
    /** @type {SpendReport} */
    const report = await call(path(["spend"], asked));
    asked.label ??= report.label_keys[0];
    return asked.label && !report.labels ? call(path(["spend"], asked)) : report;
  });
  /** @type {Resource<List<SharedBudget>>} */
  const budgets = watch(signal, () => call(path(["budgets"], { limit: 500 })));
  const choice = measureChoice();
  const setDays = (/** @type {string} */ days) => {
    asked.days = days;
    return spend.reload();
  };

  /** @param {SpendReport} report */
  function draw(report) {
    const { spent, runs, label_keys: choices } = report;
    const [measure, control] = choice(report);
    const unlabelled = empty("info", "No labels", [
      "Give runs one with ",
      code("--label customer=acme"),
      ".",
    ]);
    const key = field("Key", "select", asked, "label", {
      choices,
      required: true,
      onset: spend.reload,
    });
    return [
      h("div.toolbar", null, segments("Span", SPANS, String(asked.days), setDays), control),
      card(
        "By day",
        h("strong", null, `${costOf(spent)} · ${tokensIn(spent)} tokens · ${counted(runs, "run")}`),
        spendChart(report, measure),
      ),
      h(
        "div.cards",
        null,
        card("By team", null, shares(report, "names", measure, 20)),
        card("By model", null, shares(report, "models", measure, 20)),
        card(
          "By label",
          choices.length > 0 && key,
          choices.length ? shares(report, "labels", measure, 20) : unlabelled,
        ),
      ),
    ];
  }

  const none = empty("shield", "No shared budgets", [
    code("folkmoot budget set daily --per day --max-cost 5"),
    " makes one.",
  ]);
  return () => [
    heading(
      "Spend",
      h(
        "span",
        null,
        "Days are in UTC, as for budgets and ",
        code("folkmoot spend"),
        ". Removed runs still count.",
      ),
    ),
    h("div.stack", null, loaded(spend, draw)),
    h("h2", null, "Budgets"),
    loaded(budgets, ({ items }) =>
      items.length ? h("div.cards", null, items.map(budgetCard)) : h("div.card", null, none),
    ),
  ];
}

/** @param {SharedBudget} budget */
function budgetCard({ name, caps, per, each, allowances, allowance_count: count }) {
  /** @type {[cap: number | undefined, of: (spend: Spend) => number, show: (amount: number) => string, unit: string][]} */
  const kinds = [
    [caps.max_cost_nanos, (it) => it.cost_nanos, dollars, ""],
    [caps.max_tokens, tokensOf, compact, " tokens"],
    [caps.max_calls, (it) => it.calls, grouped, " calls"],
  ];
  const rows = allowances.flatMap(({ value, spent, held }) =>
    kinds.map(([cap, of, show, unit]) => {
      const share = (/** @type {Spend} */ part) => ({
        width: `${cap ? (100 * of(part)) / cap : 100}%`,
      });
      return (
        cap !== undefined &&
        h(
          "li",
          null,
          h("bdi", null, each ? value : "Used"),
          h(
            "span.number",
            null,
            `${spent.estimated_tokens ? "~" : ""}${show(of(spent))} of ${show(cap)}${unit}`,
          ),
          h(
            "div.gauge",
            null,
            h("i.spent", { style: share(spent) }),
            h("i.held", { style: share(held) }),
          ),
        )
      );
    }),
  );
  const rule = [
    per === "day" ? "Today" : per ? "This month" : "In all",
    each && `for each ${each}`,
  ];
  const more =
    count > allowances.length && `${grouped(count - allowances.length)} more have used less.`;
  return card(
    name,
    h("span.caption", null, rule.filter(Boolean).join(", ")),
    count > 0
      ? h("ol.shares", null, rows)
      : h("p.caption.padded", null, "Nobody has drawn on it yet."),
    more && h("p.caption.padded", null, more),
  );
}
