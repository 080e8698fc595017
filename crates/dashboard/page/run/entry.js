// One entry of a run: a turn, or something that happened between turns.

import { h } from "../kit/dom.js";
import { costOf, duration, sentence, shortId, tokensIn } from "../kit/format.js";
import { icon } from "../kit/icons.js";
import { button, chip, prose, status, verbatim } from "../kit/parts.js";
import { markdown, said } from "./markdown.js";
import { mediaView } from "./media.js";
import { openPrompt } from "./prompt.js";
import { hueOf } from "./timeline.js";

/** @type {(run: Run, entry: Entry, source: RunSource) => VNode} */
export function entryCard(run, { position, place, agent, group, turn, items }, source) {
  const isLive = run.state === "running";
  const props = {
    key: position,
    "data-place": group === null && place,
    tabindex: -1,
    style: hueOf(run, group ?? agent),
  };
  const content = items.map((item) => itemView(item, agent, isLive, source));
  if (!turn || agent === null) return h("div.between", props, content);

  const { step, status: ending } = turn;
  const isUnderWay = isLive && !ending && !turn.continues && !turn.is_superseded;
  const draft = isUnderWay ? source.draft?.(agent) : undefined;
  const figures = turn.is_reused
    ? "Reused at no cost"
    : [
        `${tokensIn(turn.spent)} tokens`,
        costOf(turn.spent),
        !turn.is_superseded && duration(turn.millis),
      ]
        .filter(Boolean)
        .join(" · ");
  const title = turn.is_superseded
    ? "Superseded by a resume"
    : step
      ? `Step ${step}`
      : `Turn ${turn.number}`;
  const fork = step && run.kind === "team" && source.fork;
  return h(
    "article.card.turn",
    { ...props, class: !step && "nested", "aria-label": `${title}: ${agent}` },
    h(
      "header",
      null,
      h("h3.agent", null, h("bdi", null, agent)),
      h("span.caption", null, title, turn.model && ` · ${turn.model}`),
      ending !== "completed" &&
        !turn.is_superseded &&
        status(ending ?? (turn.continues ? "continues" : isLive ? "running" : "stopped")),
      h(
        "div.actions",
        null,
        turn.spent.calls > 0 || turn.is_reused ? h("span.caption.number", null, figures) : null,
        !turn.is_superseded &&
          button("Prompt", () => openPrompt(source, agent, turn.number), {
            glyph: "prompt",
            kind: "quiet small",
          }),
        fork ? button("Fork", () => fork(run, step), { glyph: "fork", kind: "quiet small" }) : null,
      ),
    ),
    h("div.items", null, content, draft && h("div.streaming", null, markdown(draft))),
  );
}

/** @type {(item: Item, agent: string | null, isLive: boolean, source: RunSource) => Child} */
function itemView(item, agent, isLive, source) {
  switch (item.type) {
    case "input":
    case "reasoning":
      return h(
        "details.fold",
        null,
        h("summary", null, sentence(item.type), gist(item.text)),
        verbatim(item.text),
      );
    case "reply":
      return said(item.markdown, item.text);
    case "media":
      return mediaView(item, source);
    case "tool": {
      const state =
        item.result === null ? (isLive ? "running" : "stopped") : item.is_error && "failed";
      return h(
        "details.fold.call",
        null,
        h(
          "summary",
          null,
          h("code", null, item.name),
          gist(item.arguments),
          state && status(state),
        ),
        h("span.label", null, "Arguments"),
        verbatim(item.arguments),
        item.result !== null && [h("span.label", null, "Result"), verbatim(item.result)],
      );
    }
    case "message":
      return aside("mail", [
        h("strong", null, item.sender),
        " to ",
        h("strong", null, item.recipient ?? "everyone"),
        said(item.markdown, item.text),
      ]);
    case "hook":
      return aside("shield", [
        h(
          "div.chips",
          null,
          status(item.consequence),
          h("strong", null, item.hook),
          `on ${item.subject}`,
          item.decision.class && chip(item.decision.class),
        ),
        prose(item.decision.reason ?? ""),
      ]);
    case "note":
      return (
        caseView(item.kind, item.data ?? {}, source) ?? noteView(item.kind, item.data ?? {}, agent)
      );
    case "remark":
      return aside(
        item.is_trouble ? "alert" : "info",
        prose(item.text),
        item.is_trouble ? "bad" : "",
      );
  }
}

/** @type {(kind: string, data: Record<string, unknown>, agent: string | null) => Child} */
export function noteView(kind, data, agent) {
  const name = (/** @type {unknown} */ text) => h("strong", null, String(text));
  if (kind === "round" && data.round)
    return h("div.divider", null, `Round ${data.round} of ${data.of}`);
  if (kind === "route" && data.specialist) {
    const how = data.by_default ? ", the default: " : ": ";
    return aside(
      "route",
      [name(agent), " routed to ", name(data.specialist), how, String(data.reason ?? "")],
      "accent",
    );
  }
  if (kind === "handoff" && data.to) {
    const reason = `: ${data.reason}`;
    return aside("route", [name(agent), " handed over to ", name(data.to), reason], "accent");
  }
  if (kind === "vote" && data.answers)
    return aside("check", `${data.votes} of ${data.answers} answers agree.`, "accent");
  if (kind === "cascade" && data.member) {
    const verdict = data.accepted ? " was accepted." : " was not accepted.";
    return aside("info", ["The answer of ", name(data.member), verdict]);
  }
  if (kind === "consensus" && data.score !== undefined) {
    return aside("check", ["Consensus: ", name(data.score ?? "no score could be read")], "accent");
  }
  if (kind === "member_failed" && data.reason) {
    const sequel = data.optional ? " failed, and the team went on: " : " failed: ";
    return aside("alert", [name(agent), sequel, String(data.reason)], "bad");
  }
  if (kind === "out_of_turn" && data.speaker) {
    return aside("alert", [
      name(data.speaker),
      " spoke in the turn of ",
      name(data.expected),
      ` (${data.consequence}): ${data.text}`,
    ]);
  }
  const summary = h("summary", null, sentence(kind), gist(JSON.stringify(data)));
  return h("details.fold", null, summary, verbatim(JSON.stringify(data, null, 2)));
}

/**
 * A job's note on one of its runs.
 * @type {(kind: string, data: Record<string, unknown>, source: RunSource) => Child}
 */
function caseView(kind, data, source) {
  if (kind === "score" && data.number)
    return aside(
      "check",
      `Run ${data.number} scored ${data.score ?? "nothing"}. ${data.error ?? ""}`,
    );
  if (kind !== "case" || !data.arm) return null;
  const id = String(data.run_id ?? "");
  const run =
    id && source.actions && h("a", { href: `#/runs/${encodeURIComponent(id)}` }, shortId(id));
  const title = h("strong", null, `Case ${data.id}, ${data.arm}`);
  return aside(
    "runs",
    h(
      "div.chips",
      null,
      title,
      status(String(data.status)),
      run,
      gist(String(data.error ?? data.output)),
    ),
  );
}

/** @param {string} text */
const gist = (text) => h("span.gist", null, text.slice(0, 240));

/** @type {(glyph: import("../kit/icons.js").IconName, content: Child, tone?: string) => VNode} */
const aside = (glyph, content, tone) =>
  h("div.aside", { class: tone }, icon(glyph), h("div", null, content));
