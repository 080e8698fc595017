// Two runs: what changed, and then their steps side by side.

import { call, link, path, watch } from "../api.js";
import { h } from "../kit/dom.js";
import { crumbs, loaded } from "../kit/fields.js";
import {
  costOf,
  counted,
  duration,
  grouped,
  sentence,
  shortId,
  tokensIn,
  tokensOf,
} from "../kit/format.js";
import { card, chip, heading, moment, notice, pager, status } from "../kit/parts.js";

const ROWS_AT_ONCE = 30;
/** How much of an unchanged stretch shows on each side of a change. */
const CONTEXT_CHARS = 160;

/** @type {View} */
export function compareView({ id, query, signal }) {
  const other = query.get("beside") ?? "";
  let [offset, comparedAs] = [0, ""];
  /** @type {Comparison} */
  let comparison;
  const found = watch(signal, async () => {
    /** @type {[Run, Run]} */
    const runs = await Promise.all([call(path(["runs", id])), call(path(["runs", other]))]);
    const wanted = JSON.stringify([offset, runs.map((run) => run.seq)]);
    if (wanted !== comparedAs) {
      comparison = await call(
        path(["runs", id, "compare"], { with: other, offset, limit: ROWS_AT_ONCE }),
      );
      comparedAs = wanted;
    }
    return { runs, comparison };
  });
  const go = (/** @type {number} */ to) => {
    offset = to;
    return found.reload();
  };
  const swap = h("a.button", { href: link(["runs", other], { beside: id }) }, "Swap sides");
  return () => [
    crumbs("Runs", "#/runs", `${shortId(id)} and ${shortId(other)}`),
    heading("Comparison", "Words that only one side has are marked.", swap),
    loaded(found, ({ runs, comparison: { changes, result, items, total, differing } }) => [
      h("div.card.sides", null, runSide(runs[0]), runSide(runs[1], runs[0])),
      card(
        "What changed",
        null,
        changes.map(changeView),
        changes.length === 0 &&
          h("p.caption.padded", null, "Both had the same request, members, models and prompts."),
        h("h3.side-title", null, isSame(result) ? "The result is the same" : "Result"),
        sides(result, isSame(result)),
      ),
      h(
        "section.feed",
        { "aria-label": "Steps" },
        h(
          "header",
          null,
          h("h2", null, "Steps"),
          h(
            "span.caption",
            null,
            differing
              ? `${counted(differing, "step")} differ${differing === 1 ? "s" : ""}.`
              : "None differs.",
          ),
          pager(offset, ROWS_AT_ONCE, total, go),
        ),
        items.map((row, at) =>
          h(
            "div",
            { key: offset + at },
            row.type === "equal" ? equalSteps(row) : differentStep(row),
          ),
        ),
      ),
    ]),
  ];
}

/** @type {(run: Run, base?: Run) => VNode} */
function runSide(run, base) {
  const { parent, spent } = run;
  /** @type {(own: number, other: number) => Child} */
  const change = (own, other) => {
    const percent = other > 0 ? Math.round((100 * (own - other)) / other) : 0;
    return (
      percent !== 0 &&
      h("small", null, ` (${percent > 0 ? "+" : "−"}${grouped(Math.abs(percent))}%)`)
    );
  };
  const isPriced = base && !spent.unpriced_calls && !base.spent.unpriced_calls;
  return h(
    "section",
    { "aria-label": base ? "Second run" : "First run" },
    h(
      "h2.chips",
      null,
      h(
        "a",
        { href: link(["runs", run.id]) },
        h("bdi", null, run.name ?? "Unnamed run"),
        ` ${shortId(run.id)}`,
      ),
      status(run.state === "running" && run.questions.length ? "needs you" : run.state),
    ),
    h(
      "p.caption",
      null,
      moment(run.started_unix_ms),
      parent && ` · Fork of ${shortId(parent.run_id)} at step ${parent.step}`,
    ),
    h(
      "p.detail",
      null,
      h("strong", null, costOf(spent), isPriced && change(spent.cost_nanos, base.spent.cost_nanos)),
      h(
        "span",
        null,
        `${tokensIn(spent)} tokens`,
        base && change(tokensOf(spent), tokensOf(base.spent)),
      ),
      h("span", null, counted(spent.calls, "call")),
      h("span", null, duration(run.elapsed_ms)),
    ),
    parent &&
      parent.step > 1 &&
      h("p.caption", null, "The steps before the fork are not in its cost."),
    run.error && notice(run.state === "failed" ? "bad" : "warn", run.error),
  );
}

/** @param {Comparison["changes"][number]} change */
const changeView = ({ what, agents, text }) => [
  h(
    "h3.side-title",
    null,
    what === "prompt" ? "System prompt" : sentence(what),
    agents.length > 0 && ` of ${agents.join(", ")}`,
  ),
  sides(text, what === "prompt" || what === "request"),
];

/** @param {Marked} pieces */
const isSame = (pieces) => pieces.every(([side]) => side === "same");

/**
 * @param {Marked} pieces
 * @param {"left" | "right"} own
 * @param {boolean} [isBrief] Whether to leave out what is far from any change.
 */
function marked(pieces, own, isBrief) {
  const parts = pieces.map(([side, text]) => {
    if (side !== "same") return side === own && h(own === "left" ? "del" : "ins", null, text);
    const isLong = isBrief && text.length > 3 * CONTEXT_CHARS;
    return isLong ? `${text.slice(0, CONTEXT_CHARS)} […] ${text.slice(-CONTEXT_CHARS)}` : text;
  });
  return h(
    "div.marked",
    { tabindex: 0 },
    parts.some(Boolean) ? parts : h("span.caption", null, "Nothing"),
  );
}

/** @type {(pieces: Marked, isBrief?: boolean) => VNode} */
const sides = (pieces, isBrief) =>
  h("div.sides", null, marked(pieces, "left", isBrief), marked(pieces, "right", isBrief));

/** @param {ComparedStep} step */
const titleOf = ({ agent, step, turn }) => [
  h("bdi", null, agent),
  step ? `, step ${step}` : `, turn ${turn}`,
];

/** @param {EqualSteps} row */
function equalSteps({ count, steps }) {
  const names = [...new Set(steps.map(([step]) => step.agent))].join(", ");
  return h(
    "details.card.fold.equal",
    null,
    h("summary", null, counted(count, "equal step"), h("span.gist", null, names)),
    steps.map(([step, text]) => [
      h("h3.side-title", null, titleOf(step)),
      h("div.marked", { tabindex: 0 }, text),
    ]),
    count > steps.length &&
      h(
        "p.caption.padded",
        null,
        `Each run's own page has the other ${grouped(count - steps.length)}.`,
      ),
  );
}

/** @param {DifferentStep} row */
function differentStep({ left, right, input, said }) {
  const header = (/** @type {ComparedStep | null} */ step) =>
    step
      ? h(
          "div.chips",
          null,
          h("h3", null, titleOf(step)),
          step.model && chip(step.model),
          h(
            "span.caption",
            null,
            step.is_reused ? "Reused" : `${tokensIn(step.spent)} tokens · ${costOf(step.spent)}`,
          ),
        )
      : h("div.caption", null, "This run has no such step.");
  return h(
    "article.card",
    { "aria-label": `${(left ?? right)?.agent} in both runs` },
    h("div.sides", null, header(left), header(right)),
    !isSame(input) &&
      h(
        "details.fold.inputs",
        null,
        h("summary", null, "What it was sent differs"),
        sides(input, true),
      ),
    sides(said),
  );
}
