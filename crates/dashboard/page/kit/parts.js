// The pieces that every view is made of.

import { h } from "./dom.js";
import { ago, grouped, sentence } from "./format.js";
import { icon } from "./icons.js";

/** @typedef {import("./icons.js").IconName} Glyph */

const TONES = {
  good: [
    "completed",
    "passed",
    "merged",
    "pass",
    "active",
    "online",
    "healthy",
    "approved",
    "better",
  ],
  busy: ["running", "working", "verifying", "reviewing"],
  warn: [
    ...["waiting", "needs you", "budget_exhausted", "input-required", "awaiting-approval"],
    ...["rework", "flag", "ask", "asked", "logged", "warned", "interrupted", "worker lost"],
  ],
  bad: ["failed", "conflict", "block", "blocked", "broken", "unhealthy", "denied", "worse"],
};

/** @param {string} state */
export function status(state) {
  const tone = Object.entries(TONES).find(([, states]) => states.includes(state))?.[0];
  return h("span.status", { class: tone }, sentence(state));
}

/** @param {Child} text */
export const chip = (text) => h("span.chip", null, text);

/** @param {number} unixMs */
export const moment = (unixMs) =>
  h("time", { title: new Date(unixMs).toLocaleString() }, ago(unixMs));

/**
 * @param {string} label
 * @param {(() => unknown) | null} onclick `null` makes it submit its form.
 * @param {{ glyph?: Glyph, kind?: string, disabled?: boolean, name?: string }} [options]
 */
export function button(label, onclick, { glyph, kind, disabled, name } = {}) {
  const props = { type: onclick ? "button" : "submit", class: kind, onclick, disabled };
  return h("button.button", { ...props, "aria-label": name }, glyph && icon(glyph), label);
}

/**
 * Unlike a disabled button, one that cannot act keeps the focus.
 * @param {Glyph} glyph
 * @param {string} label
 * @param {(() => unknown) | false} onclick
 */
export function iconButton(glyph, label, onclick) {
  const names = { "aria-label": label, title: label, "aria-disabled": !onclick && "true" };
  return h(
    "button.button.quiet.square",
    { type: "button", class: glyph === "trash" && "removes", onclick, ...names },
    icon(glyph),
  );
}

/** @type {(title: Child, detail: Child, ...actions: Child[]) => VNode} */
export const heading = (title, detail, ...actions) =>
  h(
    "header.heading",
    null,
    h("div", null, h("h1", null, title), h("div.detail", null, detail)),
    h("div.actions", null, actions),
  );

/** @type {(title: string, aside: Child, ...content: Child[]) => VNode} */
export const card = (title, aside, ...content) =>
  h(
    "section.card",
    { "aria-label": title },
    h("header", null, h("h2", null, title), h("div.actions", null, aside)),
    content,
  );

/** @type {(glyph: Glyph, title: string, advice: Child, ...actions: Child[]) => VNode} */
export const empty = (glyph, title, advice, ...actions) =>
  h("div.empty", null, icon(glyph), h("h3", null, title), h("p", null, advice), actions);

/** @type {(tone: "bad" | "warn" | "info", ...content: Child[]) => VNode} */
export const notice = (tone, ...content) =>
  h(
    "div.notice",
    { class: tone, role: tone === "bad" ? "alert" : "status" },
    icon(tone === "info" ? "info" : "alert"),
    h(
      "div",
      null,
      content.map((it) => (typeof it === "string" ? prose(it) : it)),
    ),
  );

/** @param {string} text */
export const code = (text) => h("code", null, text);

/**
 * A message of folkmoot's own, which puts names and commands in backticks.
 * @param {string} text
 */
export const prose = (text) => text.split(/`([^`\n]+)`/).map((it, at) => (at % 2 ? code(it) : it));

/**
 * A block of text that scrolls, and so must be reachable by keyboard.
 * @param {string} text
 */
export const verbatim = (text) => h("pre.verbatim", { tabindex: 0 }, text);

/**
 * @param {number} offset
 * @param {number} size
 * @param {number} total
 * @param {(offset: number) => unknown} go
 */
export function pager(offset, size, total, go) {
  if (total <= size && offset === 0) return null;
  const [hasEarlier, hasLater, last] = [offset > 0, offset + size < total, total - size];
  const range = `${grouped(Math.min(offset + 1, total))}–${grouped(Math.min(offset + size, total))}`;
  return h(
    "div.pager",
    null,
    h("span", null, `${range} of ${grouped(total)}`),
    iconButton("first", "First page", hasEarlier && (() => go(0))),
    iconButton("left", "Previous page", hasEarlier && (() => go(Math.max(0, offset - size)))),
    iconButton("right", "Next page", hasLater && (() => go(offset + size))),
    iconButton("last", "Last page", hasLater && (() => go(last))),
  );
}
