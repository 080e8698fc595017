// Forms and tables, which an export has no use for.

import { openDialog } from "./dialog.js";
import { h, redrawNow } from "./dom.js";
import { messageOf } from "./format.js";
import { icon } from "./icons.js";
import { button, notice } from "./parts.js";

/**
 * @typedef {object} FieldOptions
 * @property {string} [hint]
 * @property {string} [placeholder]
 * @property {boolean} [required]
 * @property {boolean} [wide]
 * @property {() => unknown} [onset] Called after each change.
 * @property {string[]} [choices] For a select; the placeholder names the choice of none.
 */

/** @param {Event} event */
const controlOf = (event) => /** @type {HTMLInputElement} */ (event.currentTarget);

/**
 * A labelled control that edits `values[key]`. Left blank, it sets null.
 * @param {string} label
 * @param {"text" | "lines" | "integer" | "amount" | "list" | "select" | "switch"} type
 * @param {Record<string, unknown>} values
 * @param {string} key
 * @param {FieldOptions} [options]
 */
export function field(label, type, values, key, options = {}) {
  const { hint, placeholder, required, wide, onset, choices = [] } = options;
  const present = values[key];
  /** @type {(tag: string, props: Props, read: (text: string) => unknown, ...children: Child[]) => VNode} */
  const control = (tag, props, read, ...children) => {
    const oninput = (/** @type {Event} */ event) => {
      const text = controlOf(event).value;
      values[key] = text.trim() === "" ? null : read(text);
      return onset?.();
    };
    const shared = { "aria-label": label, "aria-description": hint, placeholder, required };
    return h(tag, { ...shared, value: present, oninput, ...props }, children);
  };
  const controls = {
    text: () => control("input", { autocomplete: "off" }, (text) => text.trim()),
    lines: () => control("textarea", { rows: 3 }, String),
    integer: () => control("input", { type: "number", min: 0, step: 1 }, Number),
    amount: () => control("input", { type: "number", min: 0, step: "any" }, Number),
    // One to a line, since a phrase may have a comma in it.
    list: () =>
      control("textarea.list", { rows: 1, value: [present ?? []].flat().join("\n") }, (text) =>
        text.split("\n").flatMap((line) => line.trim() || []),
      ),
    select: () => {
      const written = String(present ?? "");
      const value = choices.find((it) => it.toLowerCase() === written.toLowerCase()) ?? written;
      const all = [...new Set([...(required ? [] : [""]), ...choices, value])];
      const items = all.map((it) => h("option", { value: it }, it || placeholder));
      return control("select", { value, placeholder: null }, String, items);
    },
    switch: () => {
      const onchange = (/** @type {Event} */ event) =>
        (values[key] = controlOf(event).checked || null);
      const names = { "aria-label": label, "aria-description": hint };
      return h("input", { type: "checkbox", checked: present === true, onchange, ...names });
    },
  };
  return h(
    "label.field",
    { key, class: `${type === "switch" ? "switch" : ""} ${wide ? "wide" : ""}` },
    h("span", null, label),
    controls[type](),
    hint && h("small", null, hint),
  );
}

// A browser cannot point at a mistake that is inside a closed fold.
addEventListener(
  "invalid",
  (event) =>
    /** @type {Element} */ (event.target).closest("details")?.toggleAttribute("open", true),
  true,
);

/** @type {(label: string, take: (files: File[]) => unknown) => VNode} */
export function filePicker(label, take) {
  const onchange = (/** @type {Event} */ event) => {
    take([...(controlOf(event).files ?? [])]);
    // So that the same file can be chosen again.
    controlOf(event).value = "";
  };
  return h(
    "label.button.picker",
    null,
    icon("clip"),
    label,
    h("input", { type: "file", multiple: true, onchange }),
  );
}

/** @type {(section: string, href: string, ...rest: Child[]) => VNode} */
export const crumbs = (section, href, ...rest) =>
  h(
    "nav.crumbs",
    { "aria-label": "Where you are" },
    h("a", { href }, section),
    rest.map((it) => ["/", h("span", null, it)]),
  );

/** @param {KeyboardEvent} event */
export function submitsOnControlEnter(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  /** @type {HTMLFormElement} */ (event.currentTarget).requestSubmit();
}

/** Something that the user set going: whether it is under way, and why it last failed. */
export class Attempt {
  isBusy = false;
  /** @type {string | null} */
  error = null;

  /** @param {() => Promise<unknown>} work */
  async run(work) {
    if (this.isBusy) return;
    [this.isBusy, this.error] = [true, null];
    await work().catch((error) => (this.error = messageOf(error)));
    this.isBusy = false;
    if (!this.error) return;
    redrawNow();
    [...document.querySelectorAll(".failure")].at(-1)?.scrollIntoView({ block: "nearest" });
  }

  /** @param {() => Promise<unknown>} work */
  onSubmit(work) {
    return (/** @type {Event} */ event) => {
      event.preventDefault();
      return this.run(work);
    };
  }

  failure() {
    return this.error && h("div.failure.wide", null, notice("bad", this.error));
  }
}

/**
 * A form in a dialog. It stays open, with what was typed, if `submit` fails.
 * @param {{ title: string, confirm: string, danger?: boolean, body: () => Child, submit: () => Promise<unknown> }} form
 */
export function ask({ title, confirm, danger, body, submit }) {
  const attempt = new Attempt();
  openDialog(title, (close) =>
    h(
      "form",
      {
        onsubmit: attempt.onSubmit(() => submit().then(close)),
        onkeydown: submitsOnControlEnter,
        "aria-busy": `${attempt.isBusy}`,
      },
      h("div.fields", null, body(), attempt.failure()),
      h(
        "footer.actions",
        null,
        button("Back", close),
        button(confirm, null, { kind: danger ? "danger" : "primary" }),
      ),
    ),
  );
}

/**
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string} keyOf
 * @param {[title: string, classes: string, cell: (row: T) => Child][]} columns
 */
export function table(rows, keyOf, columns) {
  const titles = columns.map(([title, classes]) =>
    h("th", { class: classes, scope: "col" }, title),
  );
  const cells = (/** @type {T} */ row) =>
    columns.map(([, classes, cell]) => h("td", { class: classes }, cell(row)));
  const body = rows.map((row) => h("tr", { key: keyOf(row) }, cells(row)));
  return h("table.rows", null, h("thead", null, h("tr", null, titles)), h("tbody", null, body));
}

/**
 * One of a few choices.
 * @param {string} label
 * @param {[value: string, text: Child][]} choices
 * @param {string} chosen
 * @param {(value: string) => unknown} choose
 */
export function segments(label, choices, chosen, choose) {
  const buttons = choices.map(([value, text]) => {
    const props = {
      type: "button",
      "aria-pressed": `${value === chosen}`,
      onclick: () => choose(value),
    };
    return h("button", props, text);
  });
  return h("div.segments", { role: "group", "aria-label": label }, buttons);
}

/**
 * What a resource has, or why it has nothing yet.
 * @template T
 * @param {Resource<T>} resource
 * @param {(data: T) => Child} draw
 * @returns {Child}
 */
export function loaded({ data, error, loadedAt }, draw) {
  const age = data && ` What you see is from ${new Date(loadedAt).toLocaleTimeString()}.`;
  const waiting = !error && h("div.loading", { role: "status", "aria-label": "Loading" });
  return [error && notice("bad", error, age), data ? draw(data) : waiting];
}
