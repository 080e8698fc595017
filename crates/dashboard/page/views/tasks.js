// The hub's tasks, by state.

import { call, link, path, watch, watchFiltered } from "../api.js";
import { openDialog } from "../kit/dialog.js";
import { h } from "../kit/dom.js";
import { Attempt, loaded, segments, table } from "../kit/fields.js";
import { grouped, sentence } from "../kit/format.js";
import {
  button,
  card,
  chip,
  code,
  empty,
  moment,
  notice,
  pager,
  status,
  verbatim,
} from "../kit/parts.js";
import { questionCard } from "./question.js";

const PAGE_SIZE = 25;
const OPEN = ["assigned", "working", "input-required"];
const ENDED = ["completed", "failed", "cancelled"];

/** @param {Task} task */
const stateOf = (task) => status(task.is_abandoned ? "worker lost" : task.status);

/** @type {View} */
export function taskList(visit) {
  /** @type {import("../api.js").Filtered<List<Task> & { counts: Record<string, number> }>} */
  const { list, set, offset } = watchFiltered(visit, "tasks", PAGE_SIZE);

  /** @param {Task} opened */
  function open(opened) {
    const [attempt, closed] = [new Attempt(), new AbortController()];
    // The list may no longer have it, once it is in another state.
    /** @type {Resource<Task>} */
    const own = watch(closed.signal, () => call(path(["tasks", opened.id])));
    /** @type {(action: string, body: object, close: () => void) => Promise<void>} */
    const post = (action, body, close) =>
      attempt.run(() =>
        call(path(["tasks", opened.id, action]), "POST", body)
          .then(list.reload)
          .then(close),
      );
    const dialog = openDialog(`Task for ${opened.to}`, (close) => {
      const task = own.data ?? opened;
      const { question } = task;
      return h(
        "div.stack.padded",
        null,
        h(
          "div.chips",
          null,
          stateOf(task),
          chip(`${task.priority} priority`),
          chip(`from ${task.from}`),
          code(task.id),
        ),
        own.error && notice("bad", own.error),
        task.is_abandoned &&
          notice(
            "warn",
            "Its worker has gone silent. The next worker of this profile takes it over.",
          ),
        verbatim(task.description),
        question &&
          task.status === "input-required" &&
          questionCard(question, (response) =>
            post("respond", { question: question.id, response }, close),
          ),
        task.output && [h("span.label", null, "Output"), verbatim(task.output)],
        task.error && notice("bad", task.error),
        attempt.failure(),
        h(
          "div.actions",
          null,
          task.run_id && h("a.button", { href: link(["runs", task.run_id]) }, "Open its run"),
          !ENDED.includes(task.status) &&
            button("Cancel task", () => post("cancel", {}, close), { kind: "danger" }),
        ),
      );
    });
    dialog.addEventListener("close", () => closed.abort());
  }

  return () =>
    card(
      "Tasks",
      null,
      loaded(list, ({ items, total, counts }) => {
        if (Object.keys(counts).length === 0) {
          return empty("mail", "No tasks", [
            "Hand one over with ",
            code("folkmoot task delegate"),
            ", or give a team a remote member.",
          ]);
        }
        /** @type {[string, Child][]} */
        const states = [...(counts.created ? ["created"] : []), ...OPEN, ...ENDED].map((it) => [
          it,
          [sentence(it), " ", h("small", null, grouped(counts[it] ?? 0))],
        ]);
        return [
          h(
            "div.toolbar",
            null,
            segments("State", [["", "All"], ...states], visit.query.get("status") ?? "", (it) =>
              set("status", it),
            ),
            pager(offset(), PAGE_SIZE, total, (to) => set("offset", to)),
          ),
          items.length === 0
            ? empty("mail", "No task is in this state", "Choose another above.")
            : table(items, (it) => it.id, [
                [
                  "Task",
                  "main",
                  (it) =>
                    h("button.cover", { onclick: () => open(it) }, it.description.slice(0, 200)),
                ],
                ["State", "", (it) => stateOf(it)],
                ["From", "name optional", (it) => it.from],
                ["To", "name optional", (it) => it.to],
                ["Priority", "optional", (it) => it.priority],
                ["Created", "number optional", (it) => moment(it.created_unix_ms)],
              ]),
        ];
      }),
    );
}
