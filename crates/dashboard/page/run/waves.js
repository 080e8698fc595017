// A factory's waves, each with its tasks and its gate.

import { h } from "../kit/dom.js";
import { counted } from "../kit/format.js";
import { icon } from "../kit/icons.js";
import { card, chip, code, empty, status, verbatim } from "../kit/parts.js";

const UNDER_WAY = ["working", "verifying", "reviewing"];

/**
 * @param {Factory | null} factory
 * @param {boolean} isRunning
 */
export function waves(factory, isRunning) {
  if (!factory?.plan?.waves) {
    return card(
      "Waves",
      null,
      empty("layers", "No plan yet", "The waves show once the plan is drafted."),
    );
  }
  const { plan, tasks, reworks, gates } = factory;
  const stateOf = (/** @type {string} */ told) =>
    status(!isRunning && UNDER_WAY.includes(told) ? "stopped" : told);
  const columns = plan.waves.map((wave, position) => {
    const cards = wave.map((task) => {
      const told = tasks.find((it) => it.id === task.id);
      return h(
        "article.job",
        { key: task.id, "aria-label": task.id },
        h("header", null, h("strong", null, task.id), stateOf(told?.status ?? "pending")),
        h("p", { title: task.description }, task.description),
        h(
          "div.chips",
          null,
          chip(task.agent),
          task.risk && chip(`${task.risk} risk`),
          told && told.attempt > 1 && chip(`attempt ${told.attempt}`),
        ),
        task.depends_on?.length > 0 &&
          h("span.caption", null, `After ${task.depends_on.join(", ")}`),
        reworks
          .filter((it) => it.id === task.id && it.detail)
          .map((it) => more(`Why attempt ${it.attempt} was sent back`, it.detail ?? "", true)),
        told?.detail &&
          !["rework", "conflict"].includes(told.status) &&
          more("Detail", told.detail, told.status === "failed"),
      );
    });
    const attempts = gates.filter((it) => it.wave === position + 1);
    return h(
      "div.wave",
      null,
      h("h3", null, `Wave ${position + 1}`, h("span.caption", null, counted(wave.length, "task"))),
      cards,
      attempts.map((it) => gate(it, stateOf(it.is_denied ? "denied" : it.status))),
    );
  });
  return card("Waves", plan.branch && code(plan.branch), h("div.waves", { tabindex: 0 }, columns));
}

/** @type {(told: Gate, state: Child) => VNode} */
function gate({ attempt, consensus, threshold, votes, feedback, is_denied: isDenied }, state) {
  const ballots = (votes ?? []).map(({ reviewer, approve, reason }) =>
    h(
      "li",
      { class: approve ? "good" : "bad" },
      h(
        "span",
        { role: "img", "aria-label": approve ? "For" : "Against" },
        icon(approve ? "check" : "close"),
      ),
      h("span", null, h("strong", null, reviewer), " ", reason),
    ),
  );
  return h(
    "article.job.gate",
    { "aria-label": `Gate, attempt ${attempt}` },
    h("header", null, h("strong", null, attempt > 1 ? `Gate, attempt ${attempt}` : "Gate"), state),
    consensus != null && [
      h(
        "div.gauge",
        null,
        h("i.spent", { style: { width: `${consensus * 100}%` } }),
        h("i.mark", { style: { left: `${(threshold ?? 0) * 100}%` } }),
      ),
      h(
        "span.caption",
        null,
        `Consensus ${consensus.toFixed(2)}; ${threshold?.toFixed(2)} is needed`,
      ),
    ],
    ballots.length > 0 && h("ul.votes", null, ballots),
    isDenied && h("strong", null, "It passed its checks, and you denied it."),
    feedback && more("Feedback", feedback, true),
  );
}

/** @type {(title: string, text: string, open: boolean) => VNode} */
const more = (title, text, open) =>
  h("details.fold", { open }, h("summary", null, title), verbatim(text));
