// Talking to a team. A message is a run, which joins the thread when it completes.

import { call, link, path, Refusal, upload, watch } from "../api.js";
import { h, redrawNow } from "../kit/dom.js";
import {
  Attempt,
  crumbs,
  field,
  filePicker,
  loaded,
  submitsOnControlEnter,
} from "../kit/fields.js";
import { costOf } from "../kit/format.js";
import { button, chip, empty, heading, iconButton, moment, notice, status } from "../kit/parts.js";
import { runActions } from "../run/actions.js";
import { noteView } from "../run/entry.js";
import { watchRun } from "../run/live.js";
import { markdown, said } from "../run/markdown.js";
import { removeThread } from "./threads.js";

const MESSAGES_AT_ONCE = 30;

/** What has been typed and attached but not sent, by thread. @type {Map<string, { values: Table, files: File[] }>} */
const unsent = new Map();

/** @type {View} */
export function threadView({ id: name, query, signal }) {
  const draft = unsent.get(name) ?? { values: { team: query.get("team") }, files: [] };
  unsent.set(name, draft);
  const attempt = new Attempt();
  /** The latest run. @type {{ id: string, leaving: AbortController, live: ReturnType<typeof watchRun> } | undefined} */
  let latest;
  let [count, shown, isFirstLook] = [0, MESSAGES_AT_ONCE, true];

  /** @returns {Promise<List<ThreadMessage>>} */
  async function loadMessages() {
    const offset = Math.max(0, count - shown);
    /** @type {List<ThreadMessage>} */
    const list = await call(path(["threads", name], { offset, limit: shown })).catch((error) => {
      if (error instanceof Refusal && error.status === 404) return { items: [], total: 0 };
      throw error;
    });
    count = list.total;
    return offset === Math.max(0, count - shown) ? list : loadMessages();
  }

  const thread = watch(signal, async () => {
    /** @type {[List<RunRow>, List<Team>]} */
    const [runs, teams] = await Promise.all([
      call(path(["runs"], { thread: name, limit: 20 })),
      call(path(["teams"], { limit: 500 })),
    ]);
    const row = runs.items.find((it) => !it.parent);
    const active = teams.items.filter((it) => !it.is_draft && !it.error);
    draft.values.team ??= (
      active.find((it) => (it.settings?.name ?? it.id) === row?.name) ?? active[0]
    )?.id;
    if (row?.id !== latest?.id) follow(row?.id);
    const messages = await loadMessages();
    if (isFirstLook) setTimeout(showEnd);
    isFirstLook = false;
    return { messages, teams: active.map((it) => it.id) };
  });
  const { notices, controls } = runActions(async () => latest?.live.resource.reload());

  /** @param {string | undefined} id */
  function follow(id) {
    latest?.leaving.abort();
    const leaving = new AbortController();
    let state = "";
    const onLoad = async (/** @type {Run} */ run) => {
      if (run.state === "completed" && state === "running") await thread.reload();
      state = run.state;
    };
    latest = id
      ? { id, leaving, live: watchRun(id, AbortSignal.any([signal, leaving.signal]), onLoad) }
      : undefined;
  }

  function showEnd() {
    redrawNow();
    if (!signal.aborted) scrollTo(0, document.documentElement.scrollHeight);
  }

  async function send() {
    const { team, request } = draft.values;
    const sent = [...draft.files];
    const files = await Promise.all(sent.map(upload));
    await call(path(["runs"]), "POST", { team, thread: name, request: request ?? "", files });
    draft.files = draft.files.filter((file) => !sent.includes(file));
    if (draft.values.request === request) {
      draft.values.request = null;
      document.querySelectorAll("textarea").forEach((it) => (it.value = ""));
    }
    await thread.reload();
    showEnd();
  }

  /** @param {Run} run */
  const handoffs = (run) => run.handoffs.map(({ from, data }) => noteView("handoff", data, from));

  /** @param {ThreadMessage} message */
  function exchange({ run_id: id, request, speaker, output, markdown: nodes, unix_ms: time }) {
    const run = latest?.id === id ? latest.live.resource.data : null;
    const aside = [
      moment(time),
      run && costOf(run.spent),
      h("a", { href: link(["runs", id]) }, "Steps"),
    ];
    return h(
      "div.stack",
      { key: id },
      asked(request),
      run && handoffs(run),
      answer(speaker, aside, said(nodes, output)),
    );
  }

  /** @type {(run: Run, drafts: [string, MarkdownNode[]][]) => VNode} */
  function underWay(run, drafts) {
    const isAsking = run.state === "running" && run.questions.length > 0;
    return h(
      "div.stack",
      { key: run.id, "data-follows": run.state === "running" },
      asked(run.request ?? ""),
      handoffs(run),
      h(
        "div.toolbar",
        null,
        status(isAsking ? "needs you" : run.state),
        h("span.caption", null, costOf(run.spent)),
        h("a", { href: link(["runs", run.id]) }, "Steps"),
        controls(run),
      ),
      run.error &&
        run.state !== "waiting" &&
        notice(
          "warn",
          run.error,
          " This message is not part of the thread unless its run is resumed.",
        ),
      notices?.(run),
      drafts.map(([agent, nodes]) =>
        answer(agent, null, h("div.streaming", null, markdown(nodes))),
      ),
      run.output &&
        run.output_text &&
        answer(run.name ?? "", null, said(run.output, run.output_text)),
    );
  }

  /** @type {(teams: string[], isBusy: boolean) => VNode} */
  function composer(teams, isBusy) {
    const attached = draft.files.map((file) =>
      h(
        "span.chips",
        null,
        chip(file.name),
        iconButton(
          "close",
          `Remove ${file.name}`,
          () => (draft.files = draft.files.filter((it) => it !== file)),
        ),
      ),
    );
    const onsubmit = attempt.onSubmit(async () => {
      if (isBusy)
        throw new Error(
          "The team is still at work on the last message. Wait for it, or cancel it.",
        );
      await send();
    });
    return h(
      "form.composer",
      {
        key: "composer",
        onsubmit,
        onkeydown: submitsOnControlEnter,
        "aria-busy": `${attempt.isBusy || isBusy}`,
      },
      attempt.failure(),
      field("Message", "lines", draft.values, "request", {
        placeholder: "Ctrl+Enter sends it.",
        required: true,
      }),
      h(
        "div.actions",
        null,
        field("Team", "select", draft.values, "team", { choices: teams, required: true }),
        filePicker("Attach", (files) => draft.files.push(...files)),
        attached,
        button("Send", null, { kind: "primary" }),
      ),
    );
  }

  const forget = () => removeThread(name, () => (location.hash = "#/threads"));
  const showEarlier = () => {
    shown += MESSAGES_AT_ONCE;
    return thread.reload();
  };
  return () => [
    crumbs("Threads", "#/threads", name),
    heading(
      h("bdi", null, name),
      null,
      count > 0 && button("Remove", forget, { glyph: "trash", kind: "quiet" }),
    ),
    loaded(thread, ({ messages, teams }) => {
      const run = latest?.live.resource.data;
      const isOpen =
        run && run.state !== "completed" && messages.items.every((it) => it.run_id !== run.id);
      return [
        h(
          "div.stack.talk",
          { role: "log", "aria-label": "Messages" },
          messages.total > messages.items.length &&
            (shown + MESSAGES_AT_ONCE <= 500
              ? button("Show earlier messages", showEarlier, { kind: "quiet" })
              : notice("info", "`folkmoot thread show` prints the earlier messages.")),
          messages.items.map(exchange),
          isOpen && underWay(run, latest?.live.drafts() ?? []),
          messages.total === 0 &&
            !isOpen &&
            empty(
              "mail",
              "Nothing has been said yet",
              "Each message is a run, with the caps of the team's file.",
            ),
        ),
        composer(teams, run?.state === "running"),
      ];
    }),
  ];
}

/** @param {string} text */
const asked = (text) => h("p.asked", { tabindex: 0 }, text);

/** @type {(speaker: string, aside: Child[] | null, content: Child) => VNode} */
const answer = (speaker, aside, content) =>
  h(
    "article.card.turn",
    { key: speaker, "aria-label": `Answer of ${speaker}` },
    h(
      "header",
      null,
      h("h2.agent", null, h("bdi", null, speaker)),
      h(
        "div.actions.caption",
        null,
        aside?.map((it) => it && h("span", null, it)),
      ),
    ),
    h("div.items", null, content),
  );
