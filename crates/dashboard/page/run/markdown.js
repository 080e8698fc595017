import { h } from "../kit/dom.js";

/**
 * Draws the tree that the server made of a model's Markdown. It has only plain elements, and
 * links only to the web.
 * @param {MarkdownNode[]} nodes
 */
export const markdown = (nodes) => h("div.markdown", null, nodes.map(markdownNode));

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
