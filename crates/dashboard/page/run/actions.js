// What can be done with a run, and a plain word where something cannot.

import { activeTeams, call, link, path, request } from "../api.js";
import { h } from "../kit/dom.js";
import { ask, Attempt, field } from "../kit/fields.js";
import { costOf, shortId, tokensIn } from "../kit/format.js";
import { icon } from "../kit/icons.js";
import { button, code, notice, status } from "../kit/parts.js";
import { questionCard } from "../views/question.js";

/**
 * The fields that replace a team's own model and caps.
 * @param {Table} values
 * @param {string} [placeholder]
 */
export const overrideFields = (values, placeholder = "Unchanged") => [
  field("Model", "text", values, "model", {
    placeholder: "As the team says",
    hint: "For every agent. mock/mock costs nothing.",
    wide: true,
  }),
  field("Token cap", "integer", values, "max_tokens", { placeholder }),
  field("Cost cap in US dollars", "amount", values, "max_cost_usd", { placeholder }),
];

/**
 * @param {() => Promise<void>} reload
 * @returns {Pick<RunSource, "actions" | "notices" | "fork"> & { controls(run: Run): Child }}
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
    const body = () => [
      h("p.wide", null, advice),
      overrideFields(values),
      field("Most model calls", "integer", values, "max_calls", { placeholder: "Unchanged" }),
      field("Most seconds from now", "amount", values, "max_seconds", { placeholder: "Unchanged" }),
    ];
    ask({
      title: "Resume the run",
      confirm: "Resume",
      body,
      submit: () => post(run, "resume", values),
    });
  }

  /** @param {Run} run */
  function controls(run) {
    const isStopped = !["running", "completed"].includes(run.state);
    const cancel = () => attempt.run(() => post(run, "cancel", {}));
    return [
      ["running", "waiting", "interrupted"].includes(run.state) &&
        button("Cancel run", cancel, { glyph: "stop", kind: "danger" }),
      isStopped &&
        !obstacleTo(run) &&
        button("Resume", () => resume(run), { glyph: "play", kind: "primary" }),
    ];
  }

  return {
    fork,
    controls,
    actions: (run) => [
      run.job === "eval" && h("a.button", { href: link(["evals", run.id]) }, "Verdict"),
      run.thread && h("a.button", { href: link(["threads", run.thread]) }, icon("mail"), "Thread"),
      h("a.button", { href: link(["hooks"], { run: run.id }) }, icon("shield"), "Hooks"),
      button("Compare", () => attempt.run(() => compare(run)), { glyph: "columns" }),
      button("Export", () => attempt.run(() => download(run)), { glyph: "download" }),
      run.state !== "running" &&
        !run.id.includes("-") &&
        button("Remove", () => removeRun(run, () => (location.hash = "#/runs")), {
          glyph: "trash",
        }),
      controls(run),
    ],
    notices(run) {
      const obstacle = obstacleTo(run);
      const questions = run.state === "completed" ? [] : run.questions;
      const cards = questions.map((question) =>
        questionCard(
          question,
          obstacleTo(run, question) ??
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
 * @param {Question} [question]
 */
function obstacleTo(run, question) {
  if (run.task) {
    return `A worker carries this run out for the task ${run.task}. Respond to that under Agents and tasks.`;
  }
  if (run.state === "running") {
    const isOpen = question && run.open_questions.includes(question.id);
    return isOpen
      ? null
      : "It is being asked in the program that started this run, so respond there.";
  }
  if (run.job === "exec")
    return `Its program needs a terminal, so resume it with \`folkmoot resume ${run.id}\`.`;
  if (run.job) return null;
  return run.kind === "program"
    ? "A program of its own orchestrates this run, so only that program can resume it."
    : null;
}

/** @type {(run: RunFacts, then: () => unknown) => void} */
export const removeRun = (run, then) =>
  ask({
    title: `Remove ${run.name ?? "the run"} ${shortId(run.id)}?`,
    confirm: "Remove",
    danger: true,
    body: () =>
      h(
        "p.wide",
        null,
        "Its trace goes for good, with its images and PDFs. Its spend stays counted.",
      ),
    submit: () => call(path(["runs", run.id]), "DELETE").then(then),
  });

/** @type {(run: Run, step: number) => Promise<void>} */
async function fork(run, step) {
  /** @type {Table} */
  const values = { step };
  const choices = await activeTeams().catch(() => []);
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
        h(
          "div",
          null,
          h(
            "div.chips",
            null,
            h("bdi", null, it.name ?? "Unnamed run"),
            code(shortId(it.id)),
            status(it.state),
          ),
          h(
            "div.caption",
            null,
            it.parent && `Fork of ${shortId(it.parent.run_id)} at step ${it.parent.step} · `,
            `${tokensIn(it.spent)} tokens · ${costOf(it.spent)} · ${new Date(it.started_unix_ms).toLocaleString()}`,
          ),
          h("div.gist", null, it.request),
        ),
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
