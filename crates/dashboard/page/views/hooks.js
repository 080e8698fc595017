// What hooks decided, as it happens.

import { link, watchFiltered } from "../api.js";
import { h } from "../kit/dom.js";
import { loaded, segments, table } from "../kit/fields.js";
import { counted, grouped, sentence, shortId } from "../kit/format.js";
import { button, card, chip, empty, heading, moment, pager, prose, status } from "../kit/parts.js";

const PAGE_SIZE = 50;
const OUTCOMES = ["pass", "flag", "ask", "block"];
const ROUTING = "interagent-routing";

/** @type {(decisions: Decision[], isBrief?: boolean) => VNode} */
export function decisionTable(decisions, isBrief) {
  const isSuppressed = (/** @type {Decision} */ it) =>
    it.hook === ROUTING && it.outcome === "block";
  /** @type {[string, string, (decision: Decision) => Child][]} */
  const columns = [
    ["Decision", "", (it) => status(it.response ?? it.outcome)],
    [
      "Agent",
      "name",
      (it) =>
        h("a.cover", { href: link(["runs", it.run]) }, h("bdi", { title: it.team }, it.agent)),
    ],
    [
      "What and why",
      isBrief ? "main" : "main wraps",
      (it) => [
        h(
          "span",
          null,
          isSuppressed(it)
            ? "Message suppressed"
            : sentence(it.subject.slice(0, 1)) + it.subject.slice(1),
        ),
        h(
          isBrief ? "span.gist" : "span.reason",
          { title: it.decision.reason },
          prose(it.decision.reason ?? ""),
        ),
        !isBrief && it.arguments && h("code.arguments", { title: it.arguments }, it.arguments),
      ],
    ],
    ["Class", "optional", (it) => it.decision.class && chip(it.decision.class)],
    ["Team", "name optional", (it) => it.team],
    ["Hook", "optional", (it) => it.hook],
    ["Mode", "optional", (it) => it.mode],
    ["When", "number optional", (it) => moment(it.unix_ms)],
  ];
  return table(decisions, (it) => `${it.run} ${it.seq}`, isBrief ? columns.slice(0, 4) : columns);
}

/** @type {View} */
export function hooksView(visit) {
  const { query } = visit;
  /** @type {import("../api.js").Filtered<Decisions>} */
  const { list, set, offset } = watchFiltered(visit, "decisions", PAGE_SIZE);

  /** @type {(key: string, any: string, choices: string[]) => VNode} */
  function select(key, any, choices) {
    const value = query.get(key) ?? "";
    const onchange = (/** @type {Event} */ event) =>
      set(key, /** @type {HTMLSelectElement} */ (event.currentTarget).value);
    const options = [...new Set(["", ...choices, value])].map((it) =>
      h("option", { key: it, value: it }, it || any),
    );
    return h("select", { "aria-label": sentence(key), value, onchange }, options);
  }

  /** @param {Decisions} decisions */
  function draw({ items, total, counts }) {
    const [agents, run] = [Object.keys(counts.agents), query.get("run")];
    const none = agents.length
      ? empty("shield", "No decision matches", "Take a filter away to see more.")
      : empty(
          "shield",
          "No decisions yet",
          "Every tool call gets a risk class, and every message between agents is checked. They show here as they happen.",
        );
    /** @type {[string, string][]} */
    const outcomes = ["", ...OUTCOMES].map((it) => [it, sentence(it || "all")]);
    return [
      agents.length > 0 &&
        card(
          "By agent",
          h(
            "span.caption",
            null,
            `In ${run ? "one run" : `the latest ${counted(counts.runs, "run")}`}`,
          ),
          byAgent(membersOf(counts)),
        ),
      h(
        "div.toolbar",
        null,
        segments("Decision", outcomes, query.get("outcome") ?? "", (it) => set("outcome", it)),
        select("team", "Any team", Object.keys(counts.teams)),
        select("agent", "Any agent", agents),
        select("hook", "Any hook", [...Object.keys(counts.hooks), ROUTING]),
        select("class", "Any class", Object.keys(counts.classes)),
        run && button(`Only run ${shortId(run)}`, () => set("run", null), { glyph: "close" }),
        pager(offset(), PAGE_SIZE, total, (to) => set("offset", to)),
      ),
      h("section.card", { "aria-label": "Decisions" }, items.length ? decisionTable(items) : none),
    ];
  }

  return () => [
    heading(
      "Hooks",
      "Risk classes, guardrails and routing: what passed, and what was flagged or stopped.",
    ),
    loaded(list, draw),
  ];
}

/** @param {Decisions["counts"]} counts */
export const membersOf = ({ teams }) =>
  Object.entries(teams).flatMap(([team, agents]) =>
    Object.entries(agents).map(([agent, tally]) => ({
      team: team || "Unnamed runs",
      agent,
      ...tally,
    })),
  );

/** @typedef {ReturnType<typeof membersOf>[number]} Member */

/** @param {Member[]} members */
function byAgent(members) {
  /** @type {(outcome: string) => [string, string, (member: Member) => Child]} */
  const count = (outcome) => [
    sentence(outcome),
    "number count",
    ({ outcomes }) =>
      outcomes[outcome] ? grouped(outcomes[outcome]) : h("span.caption", null, "–"),
  ];
  const mix = (/** @type {Member} */ { outcomes }) =>
    h(
      "div.mix",
      null,
      OUTCOMES.map((it) => h("i", { class: it, style: { "flex-grow": outcomes[it] ?? 0 } })),
    );
  const rows = table(members, (it) => JSON.stringify([it.team, it.agent]), [
    ["Team", "name", (it) => h("bdi", null, it.team)],
    ["Agent", "name", (it) => h("bdi", null, it.agent)],
    ["Mode", "", (it) => chip(it.mode)],
    ["Share", "main optional", mix],
    ...OUTCOMES.map(count),
  ]);
  return h("div.scrolls", { tabindex: 0 }, rows);
}
