// A run that is kept up to date: its events say when to look again, and bring streamed text.

import { call, listen, path, sleep, watch } from "../api.js";
import { redraw } from "../kit/dom.js";

const LOOK_EVERY_MS = 200;

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {(run: Run) => Promise<void>} [alsoLoad] What must be as fresh as the run when it is drawn.
 */
export function watchRun(id, signal, alsoLoad) {
  /** @type {Map<string, { markdown: MarkdownNode[], endedAt?: number }>} */
  const drafts = new Map();
  const resource = watch(signal, async () => {
    /** @type {Run} */
    const run = await call(path(["runs", id]));
    await alsoLoad?.(run);
    return run;
  });
  let isStale = false;

  /** @type {(name: string, data: string) => void} */
  function receive(name, data) {
    if (name === "text") {
      const { agent, markdown } = JSON.parse(data);
      drafts.set(agent, { markdown });
      return redraw();
    }
    isStale = true;
    if (name !== "record" || drafts.size === 0) return;
    const { agent, charge, seq } = JSON.parse(data);
    const draft = drafts.get(agent);
    if (draft && charge) draft.endedAt ??= seq;
  }

  async function follow() {
    /** @type {{ lastId: string } | undefined} */
    let cursor;
    while (!signal.aborted) {
      const run = resource.data;
      if (run?.state === "running" && !document.hidden) {
        // A browser has few connections to one server, so a hidden tab gives its own up.
        const hidden = new AbortController();
        document.addEventListener("visibilitychange", () => hidden.abort(), {
          signal: hidden.signal,
        });
        cursor ??= { lastId: String(run.seq) };
        await listen(run.id, cursor, AbortSignal.any([signal, hidden.signal]), receive).catch(() =>
          sleep(1000),
        );
        hidden.abort();
        await resource.reload();
        drafts.clear();
      }
      await sleep(LOOK_EVERY_MS / 2);
    }
  }

  async function keepUp() {
    while (!signal.aborted) {
      await sleep(LOOK_EVERY_MS);
      const wasStale = isStale;
      isStale = false;
      if (wasStale) await resource.reload();
      // Its clock and its open spans move between events too.
      else if (resource.data?.state === "running") redraw();
    }
  }

  /**
   * A draft shows until the finished reply has been loaded in its place.
   * @param {string} agent
   */
  function draftOf(agent) {
    const { markdown, endedAt = Infinity } = drafts.get(agent) ?? {};
    return endedAt > (resource.data?.seq ?? 0) ? markdown : undefined;
  }

  void follow();
  void keepUp();
  /** @returns {[agent: string, markdown: MarkdownNode[]][]} */
  const open = () =>
    [...drafts].flatMap(([agent, { markdown }]) => (draftOf(agent) ? [[agent, markdown]] : []));
  return { resource, draftOf, drafts: open };
}
