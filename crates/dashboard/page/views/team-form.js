// The fields of a team file.

import { h } from "../kit/dom.js";
import { field } from "../kit/fields.js";
import { sentence } from "../kit/format.js";
import { button, card } from "../kit/parts.js";
import { member, MODES } from "./team-members.js";

const PATTERNS = {
  sequential: "In order, each building on the last.",
  router: "A router picks one specialist.",
  parallel: "All at once, then made one.",
  debate: "Rounds of argument, then a verdict.",
  roundtable: "In turn, towards a consensus.",
  vote: "The commonest answer wins.",
  cascade: "In order, until one is accepted.",
};
/**
 * The keys that only some patterns take.
 * @type {Record<string, string[]>}
 */
const KEYS_OF = {
  sequential: ["pass_full_context", "context_char_budget"],
  router: ["default_specialist", "classifier_prompt"],
  parallel: [],
  debate: ["rounds"],
  roundtable: ["rounds"],
  vote: ["samples", "answer_pattern"],
  cascade: ["accept", "accept.agree", "answer_pattern"],
};

/** @typedef {{ model: string, profiles: string[] }} Context */

/** @type {(settings: Settings, context: Context) => Child} */
export function teamForm(settings, context) {
  const { budget, agents } = settings;
  const pattern = String(settings.pattern).toLowerCase();
  const add = button("Add member", () => agents.push({}), { glyph: "plus", kind: "small" });
  return [
    card(
      "Team",
      null,
      h(
        "div.fields",
        null,
        field("Name", "text", settings, "name", { placeholder: "launch-review" }),
        field("Model", "text", settings, "model", {
          placeholder: context.model,
          hint: "For members that name none.",
        }),
        field("Description", "text", settings, "description", { wide: true }),
        h(
          "div.patterns.wide",
          { role: "radiogroup", "aria-label": "Pattern" },
          patternChoices(settings, pattern),
        ),
        patternFields(settings, pattern),
      ),
    ),
    card(
      "Members",
      add,
      agents.map((_, position) => member(settings, position, pattern, context.profiles)),
    ),
    card(
      "Guards",
      h("span.caption", null, "A run is never billed past these."),
      h(
        "div.fields.thirds",
        null,
        field("Token cap", "integer", budget, "max_tokens", {
          placeholder: "300000",
          hint: "0 lifts it.",
        }),
        field("Cost cap in US dollars", "amount", budget, "max_cost_usd", { placeholder: "None" }),
        field("Most model calls", "integer", budget, "max_calls", { placeholder: "No limit" }),
        field("Most seconds", "amount", budget, "max_seconds", { placeholder: "No limit" }),
        field("Most members", "integer", budget, "max_members", { placeholder: "12" }),
        field("Enforcement of hooks", "select", settings, "enforcement", {
          choices: MODES,
          placeholder: "Default (log)",
        }),
        field("Sandbox for commands", "select", settings, "sandbox", {
          choices: ["off", "workspace", "read-only"],
          placeholder: "Default (off)",
        }),
      ),
    ),
  ];
}

/** The members that the form has made routers, each with its earlier role. @type {WeakMap<Table, Setting | undefined>} */
const promoted = new WeakMap();

/** @type {(settings: Settings, pattern: string) => void} */
function choose(settings, pattern) {
  settings.pattern = pattern;
  for (const agent of settings.agents) {
    if (agent.role === "router" && promoted.has(agent)) agent.role = promoted.get(agent);
    promoted.delete(agent);
  }
  const [first] = settings.agents;
  if (pattern !== "router" || !first || settings.agents.some((it) => it.role === "router")) return;
  promoted.set(first, first.role);
  first.role = "router";
}

/**
 * The keys that go when a team is saved with another pattern than it had. Until then they are kept, so
 * that a look at another pattern loses nothing.
 * @type {(pattern: unknown, saved: unknown) => string[]}
 */
export function keysToDrop(pattern, saved) {
  const [now, before] = [pattern, saved].map((it) => String(it).toLowerCase());
  return now === before
    ? []
    : Object.values(KEYS_OF)
        .flat()
        .filter((key) => !KEYS_OF[now]?.includes(key));
}

/** @type {(settings: Settings, pattern: string) => Child} */
function patternChoices(settings, pattern) {
  return Object.entries(PATTERNS).map(([name, about]) => {
    const onchange = () => choose(settings, name);
    return h(
      "label",
      null,
      h("input", { type: "radio", name: "pattern", checked: name === pattern, onchange }),
      h("strong", null, sentence(name)),
      h("small", null, about),
    );
  });
}

/** @type {(settings: Settings, pattern: string) => Child} */
function patternFields(settings, pattern) {
  const names = settings.agents
    .filter((it) => it.name && it.role !== "router")
    .map((it) => String(it.name));
  const compared = field("What is compared", "text", settings, "answer_pattern", {
    placeholder: "The whole answer",
    hint: "A regular expression, whose first group counts.",
  });
  switch (pattern) {
    case "sequential":
      return [
        field("Pass full context", "switch", settings, "pass_full_context", {
          hint: "Each member gets all outputs so far, not only the last.",
        }),
        field("Context budget in characters", "integer", settings, "context_char_budget", {
          placeholder: "100000",
        }),
      ];
    case "router":
      return [
        field("Default specialist", "select", settings, "default_specialist", {
          choices: names,
          placeholder: "None",
          hint: "Runs when the router names nobody.",
        }),
        field("Classifier prompt", "lines", settings, "classifier_prompt", {
          hint: "Guides the router, before the list of specialists.",
        }),
      ];
    case "debate":
    case "roundtable":
      return field("Rounds", "integer", settings, "rounds", { placeholder: "2" });
    case "vote":
      return [
        field("Samples of each member", "integer", settings, "samples", { placeholder: "1" }),
        compared,
      ];
    case "cascade":
      return [
        field("Samples that must agree", "integer", settings, "accept.agree", {
          hint: "Else the next member is asked.",
        }),
        compared,
      ];
    default:
      return null;
  }
}
