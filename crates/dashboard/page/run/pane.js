// The view of one run. It holds a page of entries at a time, however long the run is.

import { h, redrawNow } from "../kit/dom.js";
import { costOf, counted, messageOf, shortId, tokensIn, tokensOf } from "../kit/format.js";
import {
  button,
  card,
  chip,
  code,
  empty,
  heading,
  moment,
  notice,
  pager,
  status,
} from "../kit/parts.js";
import { entryCard } from "./entry.js";
import { createGroups } from "./group.js";
import { said } from "./markdown.js";
import { meter } from "./meter.js";
import { timeline } from "./timeline.js";
import { waves } from "./waves.js";

const PAGE_SIZE = 40;
const NO_FORK = {
  team: null,
  factory: "A factory's run cannot be forked.",
  program: "Only the program that made this run can fork it.",
};

/** @param {RunSource} source */
export function createPane(source) {
  const groups = createGroups(source);
  /** @type {{ offset: number, agent: string | null }} */
  let place = { offset: 0, agent: null };
  /** @type {List<Entry> & typeof place} */
  let page = { items: [], total: 0, ...place };
  /** Whether the page moves on as the run grows; null until the run is first seen. */
  let follows = /** @type {boolean | null} */ (null);
  let [loadedAs, failure, loads] = ["", "", 0];

  /**
   * Brings the entries up to `run`.
   * @param {Run} run
   */
  async function load(run) {
    follows ??= run.state === "running" && Boolean(source.draft);
    if (follows && place.agent === null) place.offset = Math.max(0, run.entries - PAGE_SIZE);
    const [wanted, asked] = [JSON.stringify([run.seq, place]), { ...place, limit: PAGE_SIZE }];
    const number = ++loads;
    if (wanted === loadedAs) return;
    try {
      const [entries] = await Promise.all([source.entries(asked), groups.reload()]);
      if (number === loads) [page, loadedAs, failure] = [{ ...entries, ...asked }, wanted, ""];
    } catch (error) {
      failure = messageOf(error);
    }
  }

  /** @type {(run: Run, offset: number, agent: string | null) => Promise<void>} */
  function move(run, offset, agent) {
    place = { offset, agent };
    follows = run.state === "running" && offset + PAGE_SIZE >= run.entries;
    return load(run);
  }

  /** @param {string} selector */
  function reveal(selector) {
    redrawNow();
    const element = /** @type {HTMLElement | null} */ (document.querySelector(selector));
    element?.scrollIntoView({ block: "start" });
    element?.focus({ preventScroll: true });
  }

  /** @param {Run} run */
  function steps(run) {
    const [{ agent }, outside] = [place, run.outside_steps];
    const go = (/** @type {number} */ offset) => move(run, offset, agent);
    const turnPage = (/** @type {number} */ offset) => go(offset).then(() => reveal(".feed"));
    return h(
      "section.feed",
      { "aria-label": "Steps", tabindex: -1, "data-follows": follows && run.state === "running" },
      h(
        "header",
        null,
        h("h2", null, "Steps"),
        source.fork && !run.job && h("span.caption", null, NO_FORK[run.kind]),
        agent !== null &&
          button(`Only ${agent}`, () => move(run, 0, null), { glyph: "close", kind: "small" }),
        pager(page.offset, PAGE_SIZE, page.total, go),
      ),
      failure && notice("bad", failure),
      page.items.map((entry) =>
        page.agent === null && entry.group !== null && run.groups[entry.group]
          ? groups.draw(run, entry.group, entry.place)
          : entryCard(run, entry, source),
      ),
      tokensOf(outside) > 0 &&
        h(
          "p.caption",
          null,
          `${tokensIn(outside)} tokens (${costOf(outside)}) were charged outside any step.`,
        ),
      page.total === 0 && empty("runs", "No steps", "No agent has been sent anything."),
      h("footer", { key: "end" }, pager(page.offset, PAGE_SIZE, page.total, turnPage)),
    );
  }

  /** @param {Run} run */
  function draw(run) {
    const isLive = run.state === "running" && Boolean(source.draft);
    const elapsed = run.elapsed_ms + (isLive ? Math.max(0, Date.now() - run.updated_unix_ms) : 0);
    const lanes = timeline(run, elapsed, {
      agent: place.agent,
      filter: (agent) => move(run, 0, agent),
      jump: (entry) =>
        move(run, entry - (entry % PAGE_SIZE), null).then(() => reveal(`[data-place="${entry}"]`)),
    });
    const result =
      run.output && h("div.result", { tabindex: 0 }, said(run.output, run.output_text ?? ""));
    return h(
      "div.pane",
      null,
      runHeading(run, source),
      run.request &&
        h("p.request", { tabindex: 0 }, run.job === "exec" ? code(run.request) : run.request),
      run.damage && notice("bad", run.damage),
      run.error &&
        run.state !== "waiting" &&
        notice(run.state === "failed" ? "bad" : "warn", run.error),
      h("div.stack", null, source.notices?.(run)),
      meter(run, elapsed),
      run.factory && waves(run.factory, run.state === "running"),
      run.lanes.length > 0 && lanes,
      result && card(run.state === "completed" ? "Result" : "Partial result", null, result),
      steps(run),
    );
  }

  return { load, draw };
}

/** @type {(run: Run, source: RunSource) => VNode} */
function runHeading(run, source) {
  const { parent } = run;
  const origin = parent && shortId(parent.run_id);
  const parentLink =
    parent &&
    source.actions &&
    h("a", { href: `#/runs/${encodeURIComponent(parent.run_id)}` }, origin);
  const isAsking = run.state === "running" && run.questions.length > 0;
  return heading(
    [h("bdi", null, run.name ?? "Unnamed run"), status(isAsking ? "needs you" : run.state)],
    [
      h("span", { title: run.id }, code(shortId(run.id))),
      h("span", null, "Started ", moment(run.started_unix_ms)),
      h("span", null, counted(run.seq, "event")),
      run.resumes > 0 && h("span", null, counted(run.resumes, "resume")),
      parent && h("span", null, "Fork of ", parentLink ?? origin, ` at step ${parent.step}`),
      Object.entries(run.labels).map(([key, value]) => chip(`${key}=${value}`)),
    ],
    source.actions?.(run),
  );
}
