// One run, or two side by side.

import { call, link, path, request } from "../api.js";
import { h } from "../kit/dom.js";
import { loaded } from "../kit/fields.js";
import { shortId } from "../kit/format.js";
import { runActions } from "../run/actions.js";
import { watchRun } from "../run/live.js";
import { createPane } from "../run/pane.js";

/** @type {View} */
export function runView({ id, query, signal }) {
  const ids = [id, ...query.getAll("beside").slice(0, 1)];
  const panes = ids.map((it) => livePane(it, signal));
  const alone = (/** @type {string} */ it) =>
    h("a", { href: link(["runs", it]) }, ids.length > 1 ? `${shortId(it)} alone` : shortId(it));
  return () =>
    h(
      "div.panes",
      { class: ids.length > 1 && "two" },
      panes.map((draw, at) =>
        h(
          "div.stack",
          null,
          h(
            "nav.crumbs",
            { "aria-label": "Where you are" },
            h("a", { href: "#/runs" }, "Runs"),
            "/",
            alone(ids[at]),
          ),
          draw(),
        ),
      ),
    );
}

/** @type {(id: string, signal: AbortSignal) => () => Child} */
function livePane(id, signal) {
  const { resource, draftOf } = watchRun(id, signal, (run) => pane.load(run));
  /** @type {ReturnType<typeof createPane>} */
  const pane = createPane({
    entries: (window) => call(path(["runs", id, "entries"], window)),
    prompt: (agent, turn, offset) =>
      call(path(["runs", id, "prompts"], { agent, turn, offset, limit: 1 })),
    media: async (sha256) => (await request(path(["runs", id, "media"], { sha256 }))).blob(),
    draft: draftOf,
    ...runActions(resource.reload),
  });
  return () => loaded(resource, pane.draw);
}
