// A lane for each agent: when it worked, and what it cost.

import { h } from "../kit/dom.js";
import { costOf, counted, duration, sentence, tokensIn, without } from "../kit/format.js";
import { card } from "../kit/parts.js";

const HUES = [265, 175, 55, 330, 225, 135, 20, 300];

/**
 * The style that gives an element the colour of an agent's lane.
 * @param {Run} run
 * @param {string | null} agent
 */
export function hueOf(run, agent) {
  const position = run.lanes.findIndex((lane) => lane.agent === agent);
  return { "--hue": HUES[Math.max(0, position) % HUES.length] };
}

/**
 * @param {Run} run
 * @param {number} elapsed
 * @param {{ agent: string | null, filter(agent: string | null): unknown, jump(entry: number): unknown }} feed
 */
export function timeline(run, elapsed, feed) {
  const share = (/** @type {number} */ millis) => `${(100 * millis) / Math.max(1, elapsed)}%`;
  const lanes = run.lanes.map((lane) => {
    const isChosen = feed.agent === lane.agent;
    const spans = lane.spans.map(({ activity, start, end, entry }) =>
      h("i.span", {
        class: `${activity} ${end === null && run.state === "running" ? "open" : ""}`,
        style: { left: share(start), width: share((end ?? elapsed) - start) },
        title: `${sentence(activity)} · ${duration((end ?? elapsed) - start)}`,
        onclick: () => feed.jump(entry),
      }),
    );
    const name = {
      "aria-pressed": `${isChosen}`,
      title: [lane.agent, lane.model, lane.enforcement && `hooks: ${lane.enforcement}`]
        .filter(Boolean)
        .join("\n"),
      onclick: () => feed.filter(isChosen ? null : lane.agent),
    };
    return h(
      "div.lane",
      { key: lane.agent, style: hueOf(run, lane.agent) },
      h("button.agent", name, h("bdi", null, lane.agent)),
      // The steps below tell the same to those who use no pointer.
      h("div.track", { "aria-hidden": "true" }, spans),
      h("span.number", null, tokensIn(lane.spent)),
      h("span.number", null, costOf(lane.spent)),
    );
  });
  const ticks = [0, 0.5, 1].map((part) => h("span", null, part ? duration(elapsed * part) : "0"));
  const legend = ["model", "tool", "wait", "failure"].map((activity) =>
    h("span.legend", null, h("i.span", { class: activity }), sentence(activity)),
  );
  const hidden = run.agents - run.lanes.length;
  const rest = without(
    run.spent,
    run.lanes.map((lane) => lane.spent),
  );
  return card(
    "Timeline",
    legend,
    h(
      "div.lanes",
      null,
      h(
        "div.lane.axis",
        null,
        h("span", null, "Agent"),
        h("div.ticks", null, ticks),
        h("span.number", null, "Tokens"),
        h("span.number", null, "Cost"),
      ),
      lanes,
      hidden > 0 &&
        h(
          "div.lane",
          null,
          h("span.caption", null, counted(hidden, "more agent")),
          h("span", null),
          h("span.number", null, tokensIn(rest)),
          h("span.number", null, costOf(rest)),
        ),
    ),
  );
}
