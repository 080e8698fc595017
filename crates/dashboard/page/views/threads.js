// The list of conversations, and starting one.

import { activeTeams, call, link, path, watchFiltered } from "../api.js";
import { h } from "../kit/dom.js";
import { ask, Attempt, field, loaded, table } from "../kit/fields.js";
import { grouped } from "../kit/format.js";
import { button, empty, heading, moment, pager } from "../kit/parts.js";

const PAGE_SIZE = 50;

/** @param {string} team */
export function newThreadLink(team) {
  const time = new Date(Date.now() - new Date().getTimezoneOffset() * 60_000);
  return link(["threads", `${team} ${time.toISOString().slice(0, 19).replace("T", " ")}`], {
    team,
  });
}

async function begin() {
  const choices = await activeTeams();
  if (choices.length === 0)
    throw new Error("No team is active yet. Build one under Collaborations.");
  /** @type {Table} */
  const values = { team: choices[0] };
  ask({
    title: "New thread",
    confirm: "Start",
    body: () => [
      field("Team", "select", values, "team", { choices, required: true }),
      field("Name", "text", values, "name", { placeholder: "The team and the time" }),
    ],
    async submit() {
      const team = String(values.team);
      location.hash = values.name
        ? link(["threads", String(values.name)], { team })
        : newThreadLink(team);
    },
  });
}

/** @type {(name: string, then: () => unknown) => void} */
export const removeThread = (name, then) =>
  ask({
    title: `Remove ${name}?`,
    confirm: "Remove",
    danger: true,
    body: () =>
      h("p.wide", null, "The team forgets this conversation and its notes. Its runs stay."),
    submit: () => call(path(["threads", name]), "DELETE").then(then),
  });

/** @type {View} */
export function threadsView(visit) {
  /** @type {import("../api.js").Filtered<List<ThreadSummary>>} */
  const { list, set, offset } = watchFiltered(visit, "threads", PAGE_SIZE);
  const attempt = new Attempt();
  const none = empty(
    "mail",
    "No threads yet",
    "In a thread, a team remembers what was said before.",
  );
  return () => [
    heading(
      "Threads",
      "Conversations with a team, also those of the command line and of API clients.",
      button("New thread", () => attempt.run(begin), { glyph: "plus", kind: "primary" }),
    ),
    attempt.failure(),
    loaded(list, ({ items, total }) => [
      h(
        "div.card",
        null,
        items.length === 0
          ? none
          : table(items, (it) => it.name, [
              [
                "Thread",
                "main",
                (it) => h("a.cover", { href: link(["threads", it.name]) }, h("bdi", null, it.name)),
              ],
              ["Team", "name", (it) => it.team],
              ["Messages", "number", (it) => grouped(it.messages)],
              ["Latest", "number optional", (it) => moment(it.unix_ms)],
            ]),
      ),
      pager(offset(), PAGE_SIZE, total, (to) => set("offset", to)),
    ]),
  ];
}
