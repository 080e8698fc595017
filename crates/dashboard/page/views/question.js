import { h } from "../kit/dom.js";
import { button, code, prose, verbatim } from "../kit/parts.js";

/**
 * Shows the characters that could make a call look like another, such as a change of direction.
 * @param {string} text
 */
const undisguised = (text) =>
  text.replace(/\p{Cf}/gu, (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`);

/**
 * What an agent waits for.
 * @param {Question} question
 * @param {((response: Verdict) => unknown) | string} respond Or why it cannot be done from here.
 */
export function questionCard({ id, agent, text, is_permission: isPermission, call }, respond) {
  const wish = call
    ? [" wants to run ", code(call.name)]
    : isPermission
      ? " asks for permission"
      : " has a question";
  return h(
    "section.question",
    { key: id, "aria-label": "Question" },
    h("h2", { "aria-live": "polite" }, h("bdi", null, agent), wish),
    h("p", null, prose(undisguised(text))),
    call && verbatim(undisguised(call.arguments)),
    typeof respond === "string"
      ? h("p.caption", null, prose(respond))
      : responseForm(isPermission, respond),
  );
}

/** @type {(isPermission: boolean, respond: (response: Verdict) => unknown) => VNode} */
function responseForm(isPermission, respond) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const text = String(
      new FormData(/** @type {HTMLFormElement} */ (event.currentTarget)).get("text"),
    );
    return respond(isPermission ? { deny: text } : { text });
  };
  const label = isPermission ? "Reason for denying (optional)" : "Your answer";
  return h(
    "form.actions",
    { onsubmit },
    h("input", {
      name: "text",
      "aria-label": label,
      placeholder: label,
      required: !isPermission,
      autocomplete: "off",
    }),
    isPermission
      ? [
          button("Deny", null),
          button("Approve", () => respond("approve"), { glyph: "check", kind: "primary" }),
        ]
      : button("Answer", null, { kind: "primary" }),
  );
}
