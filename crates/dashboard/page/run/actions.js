// What can be done with a run, and a plain word where something cannot.

import { call, link, path, request } from "../api.js";
import { h } from "../kit/dom.js";
import { ask, Attempt, field } from "../kit/fields.js";
import { ago, shortId } from "../kit/format.js";
import { icon } from "../kit/icons.js";
import { button, code, notice } from "../kit/parts.js";
import { questionCard } from "../views/question.js";

/**
 * The fields that replace a team's own model and caps.
 * @param {Table} values
 */
export const overrideFields = (values) => [
  field("Model", "text", values, "model", {
    placeholder: "As the team says",
    hint: "For every agent. mock/mock costs nothing.",
    wide: true,
  }),
  field("Token cap", "integer", values, "max_tokens", { placeholder: "Unchanged" }),
  field("Cost cap in US dollars", "amount", values, "max_cost_usd", { placeholder: "Unchanged" }),
];

/**
 * @param {() => Promise<void>} reload
 * @returns {Pick<RunSource, "actions" | "notices" | "fork">}
 */
export function runActions(reload) {
  const attempt = new Attempt();
  /** @type {(run: Run, action: string, body: object) => Promise<void>} */
  const post = (run, action, body) =>
    call(path(["runs", run.id, action]), "POST", body).then(reload);

  /** @param {Run} run */
  function resume(run) {
    /** @type {Table} */
    const values = {};
    const advice = "Finished calls and tools are reused, and what was spent still counts.";
    const body = () => [h("p.wide", null, advice), overrideFields(values)];
    ask({
      title: "Resume the run",
      confirm: "Resume",
      body,
      submit: () => post(run, "resume", values),
    });
  }

  return {
    fork,
    actions(run) {
      const isStopped = !["running", "completed"].includes(run.state);
      const cancel = () => attempt.run(() => post(run, "cancel", {}));
      return [
        h("a.button", { href: link(["hooks"], { run: run.id }) }, icon("shield"), "Hooks"),
        button("Compare", () => attempt.run(() => compare(run)), { glyph: "columns" }),
        button("Export", () => attempt.run(() => download(run)), { glyph: "download" }),
        ["running", "waiting"].includes(run.state) &&
          button("Cancel run", cancel, { glyph: "stop", kind: "danger" }),
        isStopped &&
          !obstacleTo(run) &&
          button("Resume", () => resume(run), { glyph: "play", kind: "primary" }),
      ];
    },
    notices(run) {
      const obstacle = obstacleTo(run);
      const questions = run.state === "completed" ? [] : run.questions;
      const cards = questions.map((question) =>
        questionCard(
          question,
          obstacle ??
            ((response) =>
              attempt.run(() => post(run, "respond", { question: question.id, response }))),
        ),
      );
      const isStuck = obstacle && !["running", "completed"].includes(run.state) && !cards.length;
      const died =
        run.state === "interrupted" &&
        notice("warn", "Its process died. Calls that were under way are charged in full.");
      return [attempt.failure(), died, isStuck && notice("info", obstacle), cards];
    },
  };
}

/**
 * Why the page can neither respond to the run nor resume it.
 * @param {Run} run
 */
function obstacleTo(run) {
  if (run.task) {
    return `A worker carries this run out for the task ${run.task}. Respond to that under Agents and tasks.`;
  }
  if (run.state === "running") {
    return run.is_own
      ? null
      : "It is asking in the terminal or program that started it, so respond there.";
  }
  return run.kind === "program"
    ? "A program of its own orchestrates this run, so only that program can resume it."
    : null;
}

/** @type {(run: Run, step: number) => Promise<void>} */
async function fork(run, step) {
  /** @type {Table} */
  const values = { step };
  /** @type {Teams | null} */
  const teams = await call(path(["teams"], { limit: 500 })).catch(() => null);
  const choices = teams?.items
    .filter((team) => !team.is_draft && !team.error)
    .map((team) => team.id);
  const reused =
    step > 1
      ? "The steps before it are reused at no cost, and the rest run live."
      : "All steps run live.";
  ask({
    title: `Fork at step ${step}`,
    confirm: "Fork",
    body: () => [
      h("p.wide", null, `${reused} The fork is a new run with a budget of its own.`),
      field("Team", "select", values, "team", {
        choices,
        placeholder: "As it was recorded",
        wide: true,
      }),
      overrideFields(values),
    ],
    async submit() {
      /** @type {{ id: string }} */
      const forked = await call(path(["runs", run.id, "fork"]), "POST", values);
      location.hash = link(["runs", run.id], { beside: forked.id });
    },
  });
}

/** @param {Run} run */
async function compare(run) {
  /** @type {List<RunRow>} */
  const latest = await call(path(["runs"]));
  const others = latest.items.filter((it) => it.id !== run.id);
  const values = {
    beside: run.parent?.run_id ?? (others.find((it) => it.name === run.name) ?? others[0])?.id,
  };
  const choices = () =>
    others.map((it) =>
      h(
        "label.choice",
        null,
        h("input", {
          type: "radio",
          name: "run",
          checked: it.id === values.beside,
          onchange: () => (values.beside = it.id),
        }),
        h("bdi", null, it.name ?? "Unnamed run"),
        code(shortId(it.id)),
        h("span.caption", null, ago(it.started_unix_ms)),
      ),
    );
  ask({
    title: "Compare with another run",
    confirm: "Compare",
    body: () => [
      field("Run", "text", values, "beside", {
        hint: "An id or its start, or choose below.",
        required: true,
        wide: true,
      }),
      others.length > 0 && h("div.choices.wide", null, choices()),
    ],
    submit: async () => (location.hash = link(["runs", run.id], values)),
  });
}

/** @param {Run} run */
async function download(run) {
  const response = await request(path(["runs", run.id, "export"]));
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), {
    href,
    download: `run-${shortId(run.id)}.html`,
  }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
