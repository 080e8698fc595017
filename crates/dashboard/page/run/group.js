// A nested team, a member's items or its samples, as one card that opens to its turns.

import { h } from "../kit/dom.js";
import { costOf, counted, grouped, messageOf, tokensIn } from "../kit/format.js";
import { notice, pager, status } from "../kit/parts.js";
import { entryCard } from "./entry.js";
import { hueOf } from "./timeline.js";

const TURNS_AT_ONCE = 20;

/** @param {RunSource} source */
export function createGroups(source) {
  /** The groups that are open. @type {Map<string, { offset: number, page?: List<Entry>, failure?: string }>} */
  const opened = new Map();

  /** @type {(name: string, offset: number) => Promise<void>} */
  async function open(name, offset) {
    const state = Object.assign(opened.get(name) ?? {}, { offset });
    opened.set(name, state);
    try {
      const page = await source.entries({ offset, limit: TURNS_AT_ONCE, agent: name });
      if (state.offset === offset) Object.assign(state, { page, failure: undefined });
    } catch (error) {
      Object.assign(state, { failure: messageOf(error) });
    }
  }

  /** @type {(run: Run, name: string, place: number) => VNode} */
  function draw(run, name, place) {
    const { turns, completed, stopped, spent } = run.groups[name];
    const { offset = 0, page, failure } = opened.get(name) ?? {};
    const ontoggle = (/** @type {Event} */ event) =>
      /** @type {HTMLDetailsElement} */ (event.currentTarget).open
        ? open(name, 0)
        : opened.delete(name);
    const isUnderWay = run.state === "running" && completed + stopped < turns;
    return h(
      "details.card.fold.turn.group",
      {
        key: `group ${name}`,
        "data-place": place,
        tabindex: -1,
        style: hueOf(run, name),
        ontoggle,
      },
      h(
        "summary",
        null,
        h("strong.agent", null, h("bdi", null, name)),
        completed < turns
          ? `${grouped(completed)} of ${counted(turns, "turn")} done`
          : counted(turns, "turn"),
        isUnderWay && status("running"),
        stopped > 0 && h("span.status.bad", null, `${grouped(stopped)} stopped`),
        h("span.number", null, `${tokensIn(spent)} tokens · ${costOf(spent)}`),
      ),
      h(
        "div.feed",
        null,
        failure && notice("bad", failure),
        page?.items.map((entry) => entryCard(run, entry, source)),
        page && pager(offset, TURNS_AT_ONCE, page.total, (to) => open(name, to)),
      ),
    );
  }

  const reload = () => Promise.all([...opened].map(([name, { offset }]) => open(name, offset)));
  return { draw, reload };
}
