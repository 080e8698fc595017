// How much of each cap is spent, held and left.

import { h } from "../kit/dom.js";
import { compact, costOf, dollars, duration, grouped, tokensIn, tokensOf } from "../kit/format.js";

/**
 * @param {Run} run
 * @param {number} elapsed
 */
export function meter({ spent, held, budget }, elapsed) {
  const estimated = spent.estimated_tokens ? `${compact(spent.estimated_tokens)} estimated` : null;
  return h(
    "section.card.tiles",
    { "aria-label": "Budget" },
    gauge(
      "Cost",
      costOf(spent),
      [spent.cost_nanos, held.cost_nanos, budget.max_cost_nanos],
      dollars,
      estimated && "estimated",
    ),
    gauge(
      "Tokens",
      tokensIn(spent),
      [tokensOf(spent), tokensOf(held), budget.max_tokens],
      compact,
      estimated,
    ),
    gauge(
      "Model calls",
      grouped(spent.calls),
      [spent.calls, held.calls, budget.max_calls],
      grouped,
    ),
    gauge("Time", duration(elapsed), [elapsed, 0, budget.max_millis], duration),
  );
}

/**
 * @param {string} title
 * @param {string} figure
 * @param {[spent: number, held: number, cap: number | undefined]} amounts
 * @param {(amount: number) => string} show
 * @param {string | null} [remark]
 */
function gauge(title, figure, [spent, held, cap], show, remark) {
  const share = (/** @type {number} */ amount) => ({ width: `${cap ? (100 * amount) / cap : 0}%` });
  const left = cap === undefined ? "No cap" : `${show(Math.max(0, cap - spent - held))} left`;
  return h(
    "div.tile",
    { role: "group", "aria-label": title },
    h("span.label", null, title),
    h("div.figure", null, figure, cap !== undefined && h("small", null, ` of ${show(cap)}`)),
    h(
      "div.gauge",
      { class: cap === undefined && "uncapped" },
      h("i.spent", { style: share(spent) }),
      h("i.held", { style: share(held) }),
    ),
    h(
      "span.caption",
      null,
      [held > 0 && `${show(held)} held`, left, remark].filter(Boolean).join(" · "),
    ),
  );
}
