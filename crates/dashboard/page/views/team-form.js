// The fields of a team file.

import { h } from "../kit/dom.js";
import { field } from "../kit/fields.js";
import { sentence } from "../kit/format.js";
import { button, card, iconButton } from "../kit/parts.js";

export const MODES = ["off", "log", "advise", "enforce"];
const ROLES = ["participant", "router", "synthesizer", "subagent", "standby"];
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
  cascade: ["accept", "answer_pattern"],
};

/** A member's fields keep their elements while it moves. @type {WeakMap<Table, number>} */
const memberKeys = new WeakMap();
let members = 0;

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
      agents.map((_, position) => member(agents, position, pattern, context)),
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
      ),
    ),
  ];
}

/** @type {(settings: Settings, pattern: string) => Child} */
function patternChoices(settings, pattern) {
  return Object.entries(PATTERNS).map(([name, about]) => {
    const onchange = () => {
      settings.pattern = name;
      // What the form no longer shows must not stay in the file unseen.
      const kept = KEYS_OF[name];
      for (const key of Object.values(KEYS_OF).flat())
        if (!kept.includes(key)) settings[key] = null;
    };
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
      return field("Samples of each member", "integer", settings, "samples", { placeholder: "1" });
    default:
      return null;
  }
}

/** @type {(agents: Table[], position: number, pattern: string, context: Context) => VNode} */
function member(agents, position, pattern, { profiles }) {
  const agent = agents[position];
  if (!memberKeys.has(agent)) memberKeys.set(agent, ++members);
  const moveBy = (/** @type {number} */ offset) =>
    position + offset in agents &&
    (() => agents.splice(position + offset, 0, ...agents.splice(position, 1)));
  const perLine = "One to a line";
  const routing = [
    field("Keywords", "list", agent, "keywords", {
      placeholder: perLine,
      hint: "What a router is told of it.",
    }),
    field("Specialties", "list", agent, "specialties", { placeholder: perLine }),
  ];
  return h(
    "div.member",
    { key: memberKeys.get(agent), role: "group", "aria-label": `Member ${position + 1}` },
    h("span.ordinal", null, position + 1),
    h(
      "div.stack",
      null,
      h(
        "div.fields",
        null,
        field("Name", "text", agent, "name"),
        field("Role", "select", agent, "role", {
          choices: ROLES,
          placeholder: "Default (participant)",
        }),
        field("System prompt", "lines", agent, "system", { wide: true }),
        pattern === "router" && routing,
      ),
      h(
        "details.fold",
        null,
        h("summary", null, "Model, tools and failures"),
        h(
          "div.fields",
          null,
          field("Model", "text", agent, "model", { placeholder: "The team's" }),
          field("Profile", "select", agent, "profile", { choices: profiles, placeholder: "None" }),
          field("Tools", "list", agent, "tools", {
            placeholder: perLine,
            hint: "Such as read_file or shell.",
          }),
          field("Ask before", "list", agent, "ask_before", {
            placeholder: perLine,
            hint: "Tools that need your approval.",
          }),
          field("Retries", "integer", agent, "retries", {
            placeholder: "Default",
            hint: "After transient errors.",
          }),
          field("Failure markers", "list", agent, "failure_markers", {
            placeholder: perLine,
            hint: "Phrases that make an answer a failure.",
          }),
          field("Output limit in tokens", "integer", agent, "max_output_tokens", {
            placeholder: "8192",
          }),
          field("Enforcement of hooks", "select", agent, "enforcement", {
            choices: MODES,
            placeholder: "The team's",
          }),
          pattern !== "router" && routing,
          field("Optional", "switch", agent, "optional", {
            hint: "If it fails, the team goes on.",
          }),
        ),
      ),
    ),
    h(
      "div.order",
      null,
      iconButton("up", "Move up", moveBy(-1)),
      iconButton("down", "Move down", moveBy(1)),
      iconButton("trash", "Remove member", () => agents.splice(position, 1)),
    ),
  );
}
