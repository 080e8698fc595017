import { h, redraw } from "../kit/dom.js";
import { grouped } from "../kit/format.js";
import { button, verbatim } from "../kit/parts.js";

/** How much of a very long text is laid out before its fold is opened. */
const FIRST_CHARS = 20_000;

/** The text that was copied last, for as long as its button says so. @type {string | null} */
let copied = null;

/**
 * Draws the tree that the server made of a model's Markdown. It has only plain elements, and
 * links only to the web.
 * @param {MarkdownNode[]} nodes
 */
export const markdown = (nodes) => h("div.markdown", null, nodes.map(markdownNode));

/**
 * What a model said, formatted and as it was written.
 * @param {MarkdownNode[]} nodes Empty for a text that is too long to format.
 * @param {string} text
 */
export function said(nodes, text) {
  const isLong = nodes.length === 0 && text.length > FIRST_CHARS;
  const summary = isLong ? `All ${grouped(text.length)} characters` : "As written";
  const copy = button(copied === text ? "Copied" : "Copy", () => copyText(text), {
    kind: "quiet small",
  });
  return h(
    "div.said",
    null,
    nodes.length > 0 ? markdown(nodes) : h("pre", null, text.slice(0, FIRST_CHARS), isLong && "…"),
    h(
      "div.source",
      null,
      h("details.fold", null, h("summary", null, summary), verbatim(text)),
      navigator.clipboard && copy,
    ),
  );
}

/** @param {string} text */
async function copyText(text) {
  await navigator.clipboard.writeText(text);
  copied = text;
  setTimeout(() => {
    copied = null;
    redraw();
  }, 2000);
}

/**
 * @param {MarkdownNode} node
 * @returns {Child}
 */
function markdownNode(node) {
  if (typeof node === "string") return node;
  const { tag, href, start, children } = node;
  const props = href ? { href, title: href, target: "_blank", rel: "noreferrer" } : { start };
  return h(tag, props, children.map(markdownNode));
}
