// Profiles, remote agents and their tasks.

import { call, path, watch } from "../api.js";
import { h } from "../kit/dom.js";
import { ask, field, loaded, table } from "../kit/fields.js";
import { counted, duration, messageOf } from "../kit/format.js";
import {
  button,
  card,
  chip,
  code,
  empty,
  heading,
  iconButton,
  moment,
  status,
} from "../kit/parts.js";
import { taskList } from "./tasks.js";
import { MODES } from "./team-members.js";

/** @type {View} */
export function agentsView(visit) {
  const [profiles, agents, tasks] = [
    profileList(visit.signal),
    remoteList(visit.signal),
    taskList(visit),
  ];
  return () => [
    heading("Agents and tasks", "Who can take work, and the work that was handed to them."),
    profiles(),
    agents(),
    tasks(),
  ];
}

/**
 * What profiles and remote agents share: a list to add to, remove from and check.
 * @template {List<{ name: string }>} T
 * @param {string} route
 * @param {AbortSignal} signal
 * @param {string} farewell What removing one does.
 */
function roster(route, signal, farewell) {
  /** @type {Resource<T>} */
  const list = watch(signal, () => call(path([route], { limit: 500 })));
  /** @type {Map<string, Health & { checkedAt: number } | null>} */
  const checks = new Map();

  /** @param {string} name */
  async function check(name) {
    checks.set(name, null);
    const failed = (/** @type {unknown} */ error) => ({
      is_healthy: false,
      error: messageOf(error),
    });
    /** @type {Health} */
    const health = await call(path([route, name, "check"]), "POST").catch(failed);
    await list.reload();
    checks.set(name, { ...health, checkedAt: Date.now() });
  }

  /** @param {string} name */
  function remove(name) {
    const submit = () =>
      call(path([route, name]), "DELETE")
        .then(() => checks.delete(name))
        .then(list.reload);
    ask({
      title: `Remove ${name}?`,
      confirm: "Remove",
      danger: true,
      body: () => h("p.wide", null, farewell),
      submit,
    });
  }

  return {
    list,
    /** @type {(title: string, fields: (values: Table) => Child) => VNode} */
    addButton: (title, fields) => {
      const open = (/** @type {Table} */ values) =>
        ask({
          title,
          confirm: "Add",
          body: () => fields(values),
          submit: () => call(path([route]), "POST", values).then(list.reload),
        });
      return button(title, () => open({}), { glyph: "plus", kind: "small" });
    },
    /** @type {(name: string, isOnline?: boolean) => Child} */
    health(name, isOnline) {
      if (isOnline === false && checks.get(name)?.is_healthy) checks.delete(name);
      const health = checks.get(name);
      if (!health) return health === null && h("p.caption", { role: "status" }, "Checking…");
      const timing =
        health.round_trip_ms != null && `Answered in ${duration(health.round_trip_ms)}.`;
      const detail = health.is_healthy ? timing : (health.error ?? "No worker answered.");
      return h(
        "p.health",
        { role: "status" },
        status(health.is_healthy ? "healthy" : "unhealthy"),
        detail,
        h("span.caption", null, " Checked ", moment(health.checkedAt), "."),
      );
    },
    /** @param {{ name: string }} row */
    actions: ({ name }) =>
      h(
        "div.actions",
        null,
        button("Check", () => check(name), { kind: "small", name: `Check ${name}` }),
        iconButton("trash", `Remove ${name}`, () => remove(name)),
      ),
  };
}

/** @param {AbortSignal} signal */
function profileList(signal) {
  /** @type {ReturnType<typeof roster<List<Profile>>>} */
  const { list, addButton, health, actions } = roster(
    "profiles",
    signal,
    "Its settings go, with its tool's login and conversations.",
  );
  const add = addButton("Add profile", (values) => [
    field("Name", "text", values, "name", { required: true }),
    field("Coding CLI", "select", values, "tool", {
      choices: ["claude", "codex", "gemini"],
      placeholder: "None",
    }),
    field("Model", "text", values, "model", {
      placeholder: values.tool ? "Its default" : "provider/model",
      required: !values.tool,
    }),
    field("Enforcement of hooks", "select", values, "enforcement", {
      choices: MODES,
      placeholder: "Default (log)",
    }),
    field("Variable that holds the key", "text", values, "key_env", {
      placeholder: "The provider's usual one",
      hint: "Its name. The key itself is never stored.",
      wide: true,
    }),
  ]);
  const none = empty(
    "team",
    "No profiles",
    "A profile names a model or a coding CLI, and how it signs in.",
  );
  return () =>
    card(
      "Profiles",
      add,
      loaded(list, ({ items }) =>
        items.length === 0
          ? none
          : table(items, (it) => it.name, [
              ["Name", "name", (it) => h("strong", null, it.name)],
              [
                "Runs on",
                "main wraps",
                (it) => [
                  it.error ? h("p.health", null, status("broken"), it.error) : it.summary,
                  health(it.name),
                ],
              ],
              ["Hooks", "optional", (it) => !it.error && chip(it.enforcement ?? "log")],
              ["Actions", "unlabelled", actions],
            ]),
      ),
    );
}

/** @param {AbortSignal} signal */
function remoteList(signal) {
  /** @type {ReturnType<typeof roster<List<RemoteAgent> & { hub: string }>>} */
  const { list, addButton, health, actions } = roster(
    "agents",
    signal,
    "The hub forgets it, until a worker for it starts.",
  );
  const add = addButton("Add remote agent", (values) => [
    field("Name", "text", values, "name", {
      required: true,
      hint: "The profile that its workers run.",
      wide: true,
    }),
    field("Description", "text", values, "description", { wide: true }),
  ]);
  const none = empty("server", "No remote agents", [
    "An agent shows here once ",
    code("folkmoot worker PROFILE"),
    " runs, on this machine or another.",
  ]);
  const online = (/** @type {RemoteAgent} */ agent) => agent.workers.filter((it) => it.is_online);
  /** @param {RemoteAgent} agent */
  const workers = (agent) => {
    const hosts = [...new Set(online(agent).map((it) => it.host))].join(", ");
    return hosts && `${counted(online(agent).length, "worker")} on ${hosts}`;
  };
  return () =>
    card(
      "Remote agents",
      [h("span.caption.gist", { title: "The hub" }, list.data?.hub), add],
      loaded(list, ({ items }) =>
        items.length === 0
          ? none
          : table(items, (it) => it.name, [
              ["Name", "name", (it) => h("strong", null, h("bdi", null, it.name))],
              [
                "About",
                "main wraps",
                (it) => [it.description, health(it.name, online(it).length > 0)],
              ],
              ["Workers", "optional", workers],
              ["State", "", (it) => status(online(it).length ? "online" : "offline")],
              ["Actions", "unlabelled", actions],
            ]),
      ),
    );
}
