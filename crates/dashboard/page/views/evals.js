// The list of evals, and starting one.

import { activeTeams, call, link, path, upload, watch } from "../api.js";
import { h } from "../kit/dom.js";
import { ask, Attempt, field, filePicker, loaded } from "../kit/fields.js";
import { button, card, chip, empty, heading, pager } from "../kit/parts.js";
import { overrideFields } from "../run/actions.js";
import { runTable } from "./runs.js";

const PAGE_SIZE = 50;

async function begin() {
  const teams = await activeTeams();
  if (teams.length === 0) throw new Error("No team is active yet. Build one under Collaborations.");
  /** @type {Table} */
  const choice = { team: teams[0] };
  /** @type {Table} */
  const values = { score: "exact", rivals: true };
  /** @type {File | undefined} */
  let cases;
  ask({
    title: "New eval",
    confirm: "Start",
    body: () => [
      h(
        "div.chips.wide",
        null,
        filePicker("Cases", (files) => (cases = files[0])),
        cases
          ? chip(cases.name)
          : h("span.caption", null, "CSV, JSON or JSON Lines, with a row for each case."),
      ),
      field("Team", "select", choice, "team", { choices: teams, required: true }),
      field("Other team", "select", choice, "other", {
        choices: teams.filter((it) => it !== choice.team),
        placeholder: "None",
      }),
      field(
        "Compare with one agent, and with a vote at the same spend",
        "switch",
        values,
        "rivals",
        { wide: true },
      ),
      field("Scorer", "text", values, "score", {
        required: true,
        hint: "exact, contains, number, choice or regex:PATTERN",
      }),
      field("Most cases", "integer", values, "limit", { placeholder: "All" }),
      field("Field of the request", "text", values, "input", { placeholder: "input" }),
      field("Field of the right answer", "text", values, "target", { placeholder: "target" }),
      overrideFields(values, "For the whole eval"),
    ],
    async submit() {
      if (!cases) throw new Error("Choose a file of cases.");
      const arms = [...new Set([choice.team, choice.other].filter(Boolean))];
      /** @type {{ id: string }} */
      const started = await call(path(["evals"]), "POST", {
        ...values,
        teams: arms,
        cases: await upload(cases),
      });
      location.hash = link(["evals", started.id]);
    },
  });
}

/** @type {View} */
export function evalsView({ signal }) {
  let offset = 0;
  /** @type {Resource<List<RunRow>>} */
  const evals = watch(signal, () =>
    call(path(["runs"], { job: "eval", offset, limit: PAGE_SIZE })),
  );
  const go = (/** @type {number} */ to) => {
    offset = to;
    return evals.reload();
  };
  const attempt = new Attempt();
  const none = empty(
    "check",
    "No evals yet",
    "An eval runs a team and its rivals on your cases, and says which is better and at what cost.",
  );
  return () => [
    heading(
      "Evals",
      "Whether a team is worth its cost.",
      button("New eval", () => attempt.run(begin), { glyph: "plus", kind: "primary" }),
    ),
    attempt.failure(),
    loaded(evals, ({ items, total }) =>
      card(
        "All evals",
        pager(offset, PAGE_SIZE, total, go),
        items.length ? runTable(items, (run) => link(["evals", run.id])) : none,
      ),
    ),
  ];
}
