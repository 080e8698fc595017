// The list of runs.

import { link, watchFiltered } from "../api.js";
import { h } from "../kit/dom.js";
import { loaded, segments, table } from "../kit/fields.js";
import { compact, costOf, counted, shortId, tokensOf } from "../kit/format.js";
import { chip, code, empty, heading, moment, notice, pager, status } from "../kit/parts.js";

const PAGE_SIZE = 50;

/** @type {[string, string][]} */
const STATES = [
  ["", "All"],
  ["running", "Running"],
  ["waiting", "Waiting"],
  ["completed", "Completed"],
  ["failed", "Failed"],
  ["budget_exhausted,cancelled,interrupted", "Stopped"],
];

/**
 * @param {RunRow[]} runs
 * @param {(run: RunRow) => string} [target]
 */
export const runTable = (runs, target = (run) => link(["runs", run.id])) =>
  table(runs, (run) => run.id, [
    [
      "Run",
      "main",
      (run) => [
        h("a.cover", { href: target(run) }, h("bdi", null, run.name ?? "Unnamed run")),
        run.parent && chip("fork"),
        h("span.gist", null, run.request),
      ],
    ],
    ["State", "", (run) => status(run.is_asking ? "needs you" : run.state)],
    ["Id", "optional", (run) => h("span.id", null, shortId(run.id))],
    ["Tokens", "number optional", (run) => compact(tokensOf(run.spent))],
    ["Cost", "number", (run) => costOf(run.spent)],
    ["Started", "number optional", (run) => moment(run.started_unix_ms)],
  ]);

export const noRuns = () =>
  empty(
    "runs",
    "No runs yet",
    [
      "Every run shows here, also one from the command line. Try ",
      code("folkmoot ask --mock Hello"),
      ".",
    ],
    h("a.button.primary", { href: "#/teams/+" }, "Build a team"),
  );

/** @type {View} */
export function runsView(visit) {
  const { query } = visit;
  /** @type {import("../api.js").Filtered<List<RunRow> & { unreadable: string[] }>} */
  const { list, set, offset } = watchFiltered(visit, "runs", PAGE_SIZE);
  const search = (/** @type {Event} */ event) =>
    set("search", /** @type {HTMLInputElement} */ (event.currentTarget).value);
  const none = () =>
    query.size ? empty("runs", "No run matches", "Try other words, or another state.") : noRuns();
  return () => [
    heading("Runs", "Every recording in this home, whichever process made it."),
    h(
      "div.toolbar",
      null,
      h("input", {
        type: "search",
        "aria-label": "Search",
        placeholder: "Search by name, request or id",
        value: query.get("search"),
        oninput: search,
      }),
      segments("State", STATES, query.get("state") ?? "", (state) => set("state", state)),
      pager(offset(), PAGE_SIZE, list.data?.total ?? 0, (to) => set("offset", to)),
    ),
    loaded(list, ({ items, unreadable }) => [
      h("div.card", null, items.length ? runTable(items) : none()),
      unreadable.length > 0 &&
        notice(
          "warn",
          h("strong", null, `${counted(unreadable.length, "trace")} cannot be read`),
          unreadable.map((problem) => h("p", null, problem)),
        ),
    ]),
  ];
}
