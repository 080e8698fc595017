// The fields of one member of a team.

import { h } from "../kit/dom.js";
import { field } from "../kit/fields.js";
import { iconButton } from "../kit/parts.js";

export const MODES = ["off", "log", "advise", "enforce"];
const ROLES = ["participant", "router", "synthesizer", "subagent", "standby"];

/** A member's fields keep their elements while it moves. @type {WeakMap<Table, number>} */
const memberKeys = new WeakMap();
let members = 0;

/** The name by which the other settings know each member, also while its field is blank. @type {WeakMap<Table, string>} */
const knownAs = new WeakMap();

/** @type {(settings: Settings, agent: Table) => void} */
function followRenaming(settings, agent) {
  const [before, name] = [knownAs.get(agent), String(agent.name ?? "")];
  if (!name || settings.agents.some((other) => other !== agent && other.name === name)) return;
  knownAs.set(agent, name);
  if (before === undefined) return;
  if (settings.default_specialist === before) settings.default_specialist = name;
  for (const other of settings.agents) {
    for (const key of ["handoffs", "subagents"]) {
      const names = [other[key] ?? []].flat().map(String);
      if (names.includes(before)) other[key] = names.map((it) => (it === before ? name : it));
    }
  }
}

/** @type {(settings: Settings, position: number, pattern: string, profiles: string[]) => VNode} */
export function member(settings, position, pattern, profiles) {
  const { agents } = settings;
  const agent = agents[position];
  if (!memberKeys.has(agent)) memberKeys.set(agent, ++members);
  if (!knownAs.has(agent) && agent.name) knownAs.set(agent, String(agent.name));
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
        field("Name", "text", agent, "name", { onset: () => followRenaming(settings, agent) }),
        field("Role", "select", agent, "role", {
          choices: ROLES,
          placeholder: "Default (participant)",
        }),
        field("System prompt", "lines", agent, "system", {
          wide: true,
          placeholder: agent.system_file ? `In ${agent.system_file}` : undefined,
        }),
        pattern === "router" && routing,
        pattern === "vote" &&
          field("Samples", "integer", agent, "samples", { placeholder: "The team's" }),
        pattern === "cascade" &&
          field("Samples that must agree", "integer", agent, "accept.agree", {
            placeholder: "The team's",
          }),
      ),
      h(
        "details.fold",
        null,
        h("summary", null, "Model, tools and failures"),
        h(
          "div.fields",
          null,
          field("Model", "text", agent, "model", { placeholder: "The team's" }),
          field("Reasoning", "select", agent, "reasoning", {
            choices: ["off", "low", "medium", "high", "max"],
            placeholder: "The model's",
          }),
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
      composition(agent),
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

/** @param {Table} agent */
const composition = (agent) =>
  h(
    "details.fold",
    null,
    h("summary", null, "Hand-offs, items, caps and nesting"),
    h(
      "div.fields",
      null,
      field("What it is for", "text", agent, "description", {
        hint: "What a router or a colleague is told of it.",
        wide: true,
      }),
      field("Hands over to", "list", agent, "handoffs", { placeholder: "One member to a line" }),
      field("Calls as sub-agents", "list", agent, "subagents", {
        placeholder: "One member to a line",
      }),
      field("For each item of", "text", agent, "for_each", {
        placeholder: "/items",
        hint: "A list in the typed answer before it.",
      }),
      field("Items at once", "integer", agent, "max_parallel", { placeholder: "4" }),
      field("File with its answer's schema", "text", agent, "output_schema"),
      field("File with its prompt", "text", agent, "system_file"),
      field("Its own token cap", "integer", agent, "budget.max_tokens", { placeholder: "None" }),
      field("Its own cost cap", "amount", agent, "budget.max_cost_usd", { placeholder: "None" }),
      field("Is the team in this file", "text", agent, "team", { placeholder: "research.toml" }),
      field("Is the A2A agent at", "text", agent, "a2a", { placeholder: "https://" }),
    ),
  );
