// The list of collaborations.

import { call, link, path, watch } from "../api.js";
import { h } from "../kit/dom.js";
import { ask, Attempt, field, loaded } from "../kit/fields.js";
import { icon } from "../kit/icons.js";
import { button, chip, code, empty, heading, notice, status } from "../kit/parts.js";
import { overrideFields } from "../run/actions.js";
import { newThreadLink } from "./threads.js";

/** @param {Team} team */
export const nameOf = (team) => String(team.settings?.name ?? team.id);

/** @param {Team} team */
export const stateOf = (team) => status(team.is_draft ? "draft" : team.error ? "broken" : "active");

/** @param {Team} team */
export function execute(team) {
  /** @type {Table} */
  const values = { team: team.id };
  ask({
    title: `Execute ${nameOf(team)}`,
    confirm: "Execute",
    body: () => [
      field("Request", "lines", values, "request", {
        placeholder: "What should the team do?",
        required: true,
        wide: true,
      }),
      overrideFields(values),
    ],
    async submit() {
      /** @type {{ id: string }} */
      const run = await call(path(["runs"]), "POST", { ...values, request: values.request ?? "" });
      location.hash = link(["runs", run.id]);
    },
  });
}

/** @type {View} */
export function teamsView({ signal }) {
  /** @type {Resource<Teams>} */
  const teams = watch(signal, () => call(path(["teams"], { limit: 500 })));
  const attempt = new Attempt();
  const create = h("a.button.primary", { href: "#/teams/+" }, icon("plus"), "New collaboration");

  /** @param {Team} team */
  function teamCard(team) {
    const change = { revision: team.revision, settings: { draft: null } };
    const activate = () =>
      attempt.run(() => call(path(["teams", team.id]), "PATCH", change).then(teams.reload));
    const members = team.settings?.agents.map((agent) => String(agent.name ?? "unnamed")) ?? [];
    const about = team.settings?.description;
    return h(
      "article.card.team",
      { key: team.id, "aria-label": nameOf(team) },
      h(
        "header",
        null,
        h(
          "h2",
          null,
          h("a.cover", { href: link(["teams", team.id]) }, h("bdi", null, nameOf(team))),
        ),
        stateOf(team),
      ),
      about ? h("p", null, String(about)) : null,
      team.error
        ? notice(team.is_draft ? "warn" : "bad", team.error.replace(team.path, `${team.id}.toml`))
        : h("div.chips", null, members.map(chip)),
      h(
        "footer",
        null,
        h(
          "span.caption",
          null,
          [team.settings?.pattern, `${team.id}.toml`].filter(Boolean).join(" · "),
        ),
        !team.is_draft &&
          !team.error &&
          button("Talk", () => (location.hash = newThreadLink(team.id)), {
            glyph: "mail",
            kind: "small",
          }),
        team.is_draft
          ? button("Activate", activate, { kind: "small" })
          : button("Execute", () => execute(team), {
              glyph: "play",
              kind: "small",
              disabled: Boolean(team.error),
            }),
      ),
    );
  }

  /** @param {string} dir */
  const none = (dir) =>
    h(
      "div.card",
      null,
      empty("team", "No collaborations yet", [
        "Build one here, or put a team file in ",
        code(dir),
        ".",
      ]),
    );
  return () => [
    heading(
      "Collaborations",
      teams.data && h("span", null, "Team files in ", code(teams.data.dir)),
      create,
    ),
    attempt.failure(),
    loaded(teams, ({ items, dir }) =>
      items.length ? h("div.cards", null, items.map(teamCard)) : none(dir),
    ),
  ];
}
