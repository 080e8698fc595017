// The list of runs.

import { link, watchFiltered } from "../api.js";
import { h } from "../kit/dom.js";
import { loaded, segments, table } from "../kit/fields.js";
import { costOf, counted, shortId, tokensIn } from "../kit/format.js";
import {
  chip,
  code,
  empty,
  heading,
  iconButton,
  moment,
  notice,
  pager,
  status,
} from "../kit/parts.js";
import { removeRun } from "../run/actions.js";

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
 * @param {[string, string, (run: RunRow) => Child][]} [more] Further columns.
 */
export const runTable = (runs, target = (run) => link(["runs", run.id]), more = []) =>
  table(runs, (run) => run.id, [
    [
      "Run",
      "main",
      (run) => [
        h("a.cover", { href: target(run) }, h("bdi", null, run.name ?? "Unnamed run")),
        run.parent && chip("fork"),
        run.job && chip(run.job),
        Object.entries(run.labels)
          .slice(0, 2)
          .map(([key, value]) => chip(`${key}=${value}`)),
        h("span.gist", null, run.request),
      ],
    ],
    ["State", "", (run) => status(run.is_asking ? "needs you" : run.state)],
    ["Id", "optional", (run) => h("span.id", null, shortId(run.id))],
    ["Tokens", "number optional", (run) => tokensIn(run.spent)],
    ["Cost", "number", (run) => costOf(run.spent)],
    ["Started", "number optional", (run) => moment(run.started_unix_ms)],
    ...more,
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

/**
 * Dates mean the user's own days, and a label counts once it has its `=`.
 * @param {URLSearchParams} query
 */
function toParams(query) {
  /** @type {(key: string, time: string) => string | null} */
  const local = (key, time) => new Date(`${query.get(key)}T${time}`).toJSON();
  const label = query.get("label")?.includes("=") ? query.get("label") : null;
  return {
    ...Object.fromEntries(query),
    label,
    since: local("since", "00:00"),
    until: local("until", "23:59:59.999"),
  };
}

/** @type {View} */
export function runsView(visit) {
  const { query } = visit;
  /** @type {import("../api.js").Filtered<List<RunRow> & { unreadable: string[] }>} */
  const { list, set, offset } = watchFiltered(visit, "runs", PAGE_SIZE, toParams);
  /** @type {(key: string, props: Props) => VNode} */
  function filter(key, props) {
    const oninput = (/** @type {Event} */ event) =>
      set(key, /** @type {HTMLInputElement} */ (event.currentTarget).value);
    return h("input", { value: query.get(key), oninput, ...props });
  }
  /** @type {[string, string, (run: RunRow) => Child]} */
  const removal = [
    "Remove",
    "unlabelled",
    (run) =>
      iconButton(
        "trash",
        `Remove ${shortId(run.id)}`,
        run.state !== "running" && (() => removeRun(run, list.reload)),
      ),
  ];
  const none = () =>
    query.size ? empty("runs", "No run matches", "Try other words, or fewer filters.") : noRuns();
  return () => [
    heading("Runs", "Every recording in this home, whichever process made it."),
    h(
      "div.toolbar",
      null,
      filter("search", {
        type: "search",
        "aria-label": "Search",
        placeholder: "Search by name, request or id",
      }),
      segments("State", STATES, query.get("state") ?? "", (state) => set("state", state)),
      pager(offset(), PAGE_SIZE, list.data?.total ?? 0, (to) => set("offset", to)),
    ),
    h(
      "div.toolbar",
      null,
      filter("label", { "aria-label": "Label", placeholder: "Label, as key=value" }),
      h("label.field", null, h("span", null, "From"), filter("since", { type: "date" })),
      h("label.field", null, h("span", null, "To"), filter("until", { type: "date" })),
    ),
    loaded(list, ({ items, unreadable }) => [
      h("div.card", null, items.length ? runTable(items, undefined, [removal]) : none()),
      unreadable.length > 0 &&
        notice(
          "warn",
          h("strong", null, `${counted(unreadable.length, "trace")} cannot be read`),
          unreadable.map((problem) => h("p", null, problem)),
        ),
    ]),
  ];
}
