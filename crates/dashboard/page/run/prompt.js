// The exact prompt of each model call in a turn.

import { openDialog } from "../kit/dialog.js";
import { h, redraw } from "../kit/dom.js";
import { counted, grouped, messageOf, sentence } from "../kit/format.js";
import { button, chip, empty, notice, pager } from "../kit/parts.js";
import { mediaView } from "./media.js";

const MESSAGES_AT_ONCE = 100;

/** @type {(source: RunSource, agent: string, turn: number) => void} */
export function openPrompt(source, agent, turn) {
  /** @type {List<Prompt> | null} */
  let calls = null;
  let [offset, shown, failure] = [0, MESSAGES_AT_ONCE, ""];
  const go = async (/** @type {number} */ wanted) => {
    try {
      [calls, offset, failure] = [await source.prompt(agent, turn, wanted), wanted, ""];
    } catch (error) {
      failure = messageOf(error);
    }
    redraw();
  };
  const draw = () => {
    if (failure) return notice("bad", failure);
    if (!calls) return h("div.loading", { role: "status", "aria-label": "Loading" });
    const [prompt] = calls.items;
    if (!prompt) return empty("prompt", "No prompt", "This turn has not asked its model.");
    const earlier = Math.max(0, prompt.messages.length - shown);
    const showMore = () => (shown += MESSAGES_AT_ONCE);
    return [
      h(
        "div.chips",
        null,
        chip(prompt.model),
        prompt.temperature !== null && chip(`temperature ${prompt.temperature}`),
        prompt.max_output_tokens !== null &&
          chip(`at most ${grouped(prompt.max_output_tokens)} tokens out`),
        chip(counted(calls.total, "model call")),
        pager(offset, 1, calls.total, go),
      ),
      preamble(prompt),
      earlier > 0 && button(`Show more of ${counted(earlier, "earlier message")}`, showMore),
      prompt.messages.slice(earlier).map((message) => passages(message, source)),
      prompt.schema != null && passage("Answer schema", JSON.stringify(prompt.schema, null, 2)),
    ];
  };
  openDialog(
    `Prompt of ${agent}, turn ${turn}`,
    () => h("div.prompt", { tabindex: 0 }, draw()),
    "sheet",
  );
  void go(0);
}

/** @param {Prompt} prompt */
function preamble({ system, pins, tools }) {
  const pinned = pins.map(({ id, label, until_turn: until, content }) =>
    passage(
      `Pin ${id}${label ? `: ${label}` : ""}${until ? ` (until turn ${until})` : ""}`,
      content,
      "pin",
    ),
  );
  const offered = tools.map(({ name, description, parameters }) =>
    passage(name, `${description}\n\n${JSON.stringify(parameters, null, 2)}`),
  );
  return [
    system && passage("System", system),
    pinned,
    tools.length > 0 &&
      h("details.fold", null, h("summary", null, counted(tools.length, "tool")), offered),
  ];
}

/** @type {(message: Message, source: RunSource) => Child} */
function passages({ role, parts }, source) {
  return parts.map(({ text, reasoning, refusal, media, tool_call: call, tool_result: result }) => {
    if (media) return mediaView(media, source);
    if (call) return passage(`Call of ${call.name}`, call.arguments);
    if (result) {
      const files = result.media?.map((it) => mediaView(it, source));
      return [passage(`Result of ${result.name}`, result.content), files];
    }
    const title = reasoning ? "Reasoning" : refusal ? "Refusal" : sentence(role);
    return passage(title, text ?? reasoning ?? refusal ?? "");
  });
}

/** @type {(title: string, text: string, kind?: string) => VNode} */
const passage = (title, text, kind) =>
  h("section.passage", { class: kind }, h("h3", null, title), h("pre", null, text));
