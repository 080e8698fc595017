import { h, mount } from "./dom.js";
import { iconButton } from "./parts.js";

/**
 * Opens a modal dialog. The browser traps the focus in it, and gives it back afterwards.
 * @param {string} title
 * @param {(close: () => void) => Child} draw
 * @param {string} [size]
 */
export function openDialog(title, draw, size = "") {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const close = () => dialog.close();
  dialog.className = size;
  dialog.ariaLabel = title;
  dialog.addEventListener("close", () => dialog.remove());
  mount(dialog, () => [
    h("header", null, h("h2", null, title), iconButton("close", "Close", close)),
    draw(close),
  ]);
  dialog.showModal();
  dialog.querySelector("textarea, input, select")?.closest("label")?.control?.focus();
  return dialog;
}
