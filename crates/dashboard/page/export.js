// The start of an exported file, which holds its run and has no server.

import { mount } from "./kit/dom.js";
import { createPane } from "./run/pane.js";

/**
 * @typedef {{ agent: string, turn: number, frame?: Prompt, kept: number, added: Message[], stands_alone: boolean }} Call
 * @type {{ run: Run, entries: Entry[], calls: Call[], media: Record<string, string> }}
 */
const exported = JSON.parse(document.querySelector("#data")?.textContent ?? "");

/** @type {(agent: string, turn: number) => Prompt[]} */
function promptsOf(agent, turn) {
  /** @type {Prompt[]} */
  const prompts = [];
  /** @type {Message[]} */
  const messages = [];
  let frame;
  for (const call of exported.calls.filter((it) => it.agent === agent && it.turn <= turn)) {
    if (!call.stands_alone) {
      frame = call.frame ?? frame;
      messages.length = Math.min(messages.length, call.kept);
      for (const message of call.added) messages.push(message);
    }
    if (call.turn !== turn) continue;
    const prompt = call.stands_alone ? call.frame : frame && { ...frame, messages: [...messages] };
    if (prompt) prompts.push(prompt);
  }
  return prompts;
}

/** @type {<T>(all: T[], offset: number, limit: number) => List<T>} */
const windowOf = (all, offset, limit) => ({
  items: all.slice(offset, offset + limit),
  total: all.length,
});

/** The first entry of each group stands for all of it. @type {Entry[]} */
const foldedEntries = [];
for (const entry of exported.entries) foldedEntries[entry.place] ??= entry;

const exportedPane = createPane({
  entries: async ({ offset, limit, agent }) =>
    windowOf(
      agent === null
        ? foldedEntries
        : exported.entries.filter((entry) => [entry.agent, entry.group].includes(agent)),
      offset,
      limit,
    ),
  prompt: async (agent, turn, offset) => windowOf(promptsOf(agent, turn), offset, 1),
  media: async (sha256) => Uint8Array.from(atob(exported.media[sha256]), (it) => it.charCodeAt(0)),
});
document.title = `${exported.run.name ?? "Run"} · folkmoot`;
await exportedPane.load(exported.run);
mount(document.querySelector("main") ?? document.body, () => exportedPane.draw(exported.run));
