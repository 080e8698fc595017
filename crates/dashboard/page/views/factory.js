// A factory's waves as they are built, and its other runs.

import { call, link, path, watch } from "../api.js";
import { h } from "../kit/dom.js";
import { loaded } from "../kit/fields.js";
import { costOf, shortId } from "../kit/format.js";
import { card, code, empty, heading, notice, status } from "../kit/parts.js";
import { runActions } from "../run/actions.js";
import { watchRun } from "../run/live.js";
import { waves } from "../run/waves.js";
import { runTable } from "./runs.js";

/** @type {View} */
export function factoryView({ query, signal }) {
  /** @type {{ id: string, leaving: AbortController, draw: () => Child } | undefined} */
  let shown;
  const runs = watch(signal, async () => {
    /** @type {List<RunRow>} */
    const list = await call(path(["runs"], { kind: "factory", limit: 20 }));
    const id = query.get("run") ?? list.items[0]?.id;
    if (id && id !== shown?.id) {
      shown?.leaving.abort();
      const leaving = new AbortController();
      shown = { id, leaving, draw: liveFactory(id, AbortSignal.any([signal, leaving.signal])) };
    }
    return list;
  });
  const none = empty("layers", "No factory has run yet", [
    ...["A factory works through a plan in waves, with a gate after each. Start one with "],
    ...[code("folkmoot factory plan.toml"), ", and watch it here."],
  ]);
  return () => [
    heading("Factory", "Each wave's tasks, and what its gate decided."),
    h("div.stack", null, shown?.draw()),
    loaded(runs, ({ items }) =>
      items.length
        ? card(
            "Factory runs",
            null,
            runTable(items, (run) => link(["factory"], { run: run.id })),
          )
        : h("div.card", null, none),
    ),
  ];
}

/** @type {(id: string, signal: AbortSignal) => () => Child} */
function liveFactory(id, signal) {
  const { resource } = watchRun(id, signal);
  const { notices, controls } = runActions(resource.reload);
  return () =>
    loaded(resource, (run) => [
      h(
        "div.toolbar",
        null,
        h("h2.goal", null, run.factory?.plan?.goal ?? run.request),
        status(run.state),
        h("span.caption", null, costOf(run.spent)),
        h("a.button", { href: link(["runs", run.id]) }, `Open run ${shortId(run.id)}`),
        controls(run),
      ),
      run.error &&
        run.state !== "waiting" &&
        notice(run.state === "failed" ? "bad" : "warn", run.error),
      h("div.stack", null, notices?.(run)),
      waves(run.factory, run.state === "running"),
    ]);
}
