// One run, or two compared.

import { call, link, path, request } from "../api.js";
import { h } from "../kit/dom.js";
import { crumbs, loaded } from "../kit/fields.js";
import { shortId } from "../kit/format.js";
import { runActions } from "../run/actions.js";
import { watchRun } from "../run/live.js";
import { createPane } from "../run/pane.js";
import { compareView } from "./compare.js";

/** @type {View} */
export function runView(visit) {
  if (visit.query.get("beside")) return compareView(visit);
  const { id, signal } = visit;
  const { resource, draftOf } = watchRun(id, signal, (run) => pane.load(run));
  /** @type {ReturnType<typeof createPane>} */
  const pane = createPane({
    entries: (window) => call(path(["runs", id, "entries"], { ...window, folded: true })),
    prompt: (agent, turn, offset) =>
      call(path(["runs", id, "prompts"], { agent, turn, offset, limit: 1 })),
    media: async (sha256) => (await request(path(["runs", id, "media"], { sha256 }))).blob(),
    draft: draftOf,
    ...runActions(resource.reload),
  });
  const [job, number] = id.split("-");
  const ofJob = number
    ? [h("a", { href: link(["runs", job]) }, shortId(job)), `run ${number}`]
    : [shortId(id)];
  return () => [crumbs("Runs", "#/runs", ...ofJob), loaded(resource, pane.draw)];
}
