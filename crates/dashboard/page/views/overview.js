// What is going on, and what it has cost.

import { call, path, watch } from "../api.js";
import { h } from "../kit/dom.js";
import { loaded } from "../kit/fields.js";
import { costOf, counted, grouped, tokensIn } from "../kit/format.js";
import { card, chip, empty, heading } from "../kit/parts.js";
import { decisionTable, membersOf } from "./hooks.js";
import { noRuns, runTable } from "./runs.js";
import { measureChoice, shares, spendChart } from "./spend.js";

const MODES = ["enforce", "advise", "log", "off"];
const ACTIVE = "#/runs?state=running,waiting";

/** @type {View} */
export function overviewView({ signal }) {
  const period = { days: 30 };
  /** @type {Resource<[List<RunRow>, List<RunRow>, SpendReport]>} */
  const runs = watch(signal, () =>
    Promise.all([
      call(path(["runs"], { state: "running,waiting", limit: 5 })),
      call(
        path(["runs"], {
          state: "completed,failed,budget_exhausted,cancelled,interrupted",
          limit: 6,
        }),
      ),
      call(path(["spend"], period)),
    ]),
  );
  /** @type {Resource<Decisions>} */
  const decisions = watch(signal, () => call(path(["decisions"], { limit: 6 })));
  /** @type {Resource<List<RemoteAgent>>} */
  const agents = watch(signal, () => call(path(["agents"], { limit: 500 })));
  const choice = measureChoice();

  /** @param {SpendReport} report */
  function spend(report) {
    const [measure, control] = choice(report);
    return h(
      "div.split",
      null,
      card("Spend by day", control, spendChart(report, measure)),
      card(
        "Where it went",
        h("a", { href: "#/spend" }, "All spend"),
        shares(report, "names", measure, 5),
      ),
    );
  }

  function workers() {
    const online = agents.data?.items.flatMap((it) => it.workers).filter((it) => it.is_online);
    const caption = agents.data
      ? `${counted(agents.data.total, "remote agent")}`
      : agents.error && "The hub cannot be reached";
    return tile("Workers online", online ? grouped(online.length) : "–", caption, "#/agents");
  }

  return () => [
    heading(
      "Overview",
      "What is running, and what the last 30 days have cost.",
      h("a.button", { href: "#/teams/+" }, "New collaboration"),
    ),
    loaded(runs, ([active, recent, report]) => [
      h(
        "div.card.tiles",
        null,
        tile("Active runs", grouped(active.total), "Running or waiting", ACTIVE),
        tile("Cost", costOf(report.spent), counted(report.runs, "run")),
        tile("Tokens", tokensIn(report.spent), counted(report.spent.calls, "model call")),
        workers(),
      ),
      active.total > 0 &&
        card(
          "Active",
          active.total > active.items.length &&
            h("a", { href: ACTIVE }, `${grouped(active.total - active.items.length)} more`),
          runTable(active.items),
        ),
      report.runs > 0 && spend(report),
      (recent.total > 0 || active.total === 0) &&
        card(
          "Recent runs",
          h("a", { href: "#/runs" }, "All runs"),
          recent.total ? runTable(recent.items) : noRuns(),
        ),
    ]),
    runs.data && h("div.stack", { key: "hooks" }, loaded(decisions, oversight)),
  ];
}

/** @type {(title: string, figure: string, caption: Child, href?: string) => VNode} */
const tile = (title, figure, caption, href) =>
  h(
    href ? "a.tile" : "div.tile",
    { href },
    h("span.label", null, title),
    h("div.figure", null, figure),
    h("span.caption", null, caption),
  );

/** @param {Decisions} decisions */
function oversight({ items, counts }) {
  const modes = MODES.map((mode) => {
    const names = membersOf(counts)
      .filter((it) => it.mode === mode)
      .map((it) => `${it.team} · ${it.agent}`);
    const more = names.length > 6 && h("span.caption", null, `and ${names.length - 6} more`);
    const agents = names.length
      ? [names.slice(0, 6).map(chip), more]
      : h("span.caption", null, "No agent");
    return [h("dt", null, mode), h("dd.chips", null, agents)];
  });
  const none = empty(
    "shield",
    "No decisions yet",
    "Hooks decide when an agent calls a tool or writes to another.",
  );
  return h(
    "div.split",
    null,
    card(
      "Recent hook decisions",
      h("a", { href: "#/hooks" }, "All decisions"),
      items.length ? decisionTable(items, true) : none,
    ),
    card("Enforcement modes", null, h("dl.modes", null, modes)),
  );
}
