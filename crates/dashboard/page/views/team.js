// Creating and editing a collaboration. The address `teams/+` is a new one.

import { call, link, path, watch } from "../api.js";
import { h, redraw } from "../kit/dom.js";
import { ask, Attempt, crumbs, loaded } from "../kit/fields.js";
import { messageOf } from "../kit/format.js";
import { button, code, heading, notice } from "../kit/parts.js";
import { keysToDrop, teamForm } from "./team-form.js";
import { execute, nameOf, stateOf } from "./teams.js";

/**
 * Edits that were not saved, by team. They wait here while the user looks at another view.
 * @type {Map<string, { team: Team | null, settings: Settings, saved: string }>}
 */
const editors = new Map();

/** @param {Settings} settings */
const fingerprint = (settings) =>
  JSON.stringify({ ...settings, draft: null }, (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort())
      : (value ?? undefined),
  );

/** @param {string} id */
function isEdited(id) {
  const editor = editors.get(id);
  return editor !== undefined && fingerprint(editor.settings) !== editor.saved;
}

/** @type {(id: string, team: Team | null) => void} */
function beginEditing(id, team) {
  const blank = { pattern: "sequential", budget: {}, agents: [{}, {}] };
  const settings = structuredClone(team?.settings ?? blank);
  editors.set(id, { team, settings, saved: fingerprint(settings) });
}

addEventListener("beforeunload", (event) => {
  if ([...editors.keys()].some(isEdited)) event.preventDefault();
});

/** @type {View} */
export function teamView({ id, signal }) {
  let saves = 0;
  const attempt = new Attempt();
  const context = { model: "provider/model", profiles: /** @type {string[]} */ ([]) };
  const onDisk = watch(signal, async () => {
    /** @type {[number, Team | null]} */
    const [savesBefore, team] = [saves, id === "+" ? null : await call(path(["teams", id]))];
    // What was read during a save may be from before it.
    if (attempt.isBusy || saves !== savesBefore) return { team: editors.get(id)?.team ?? null };
    const isCurrent = editors.has(id) && editors.get(id)?.team?.revision === team?.revision;
    if (!isCurrent && !isEdited(id)) beginEditing(id, team);
    return { team };
  });
  /** @type {Promise<[Teams, List<Profile>]>} */
  const surroundings = Promise.all([
    call(path(["teams"], { limit: 0 })),
    call(path(["profiles"], { limit: 500 })),
  ]);
  surroundings
    .then(([teams, profiles]) =>
      Object.assign(context, {
        model: teams.default_model,
        profiles: profiles.items.map((it) => it.name),
      }),
    )
    .catch((error) => (attempt.error = messageOf(error)))
    .finally(redraw);

  /** @param {boolean} asDraft */
  async function save(asDraft) {
    const editor = editors.get(id);
    if (!editor) return;
    const members = [...editor.settings.agents];
    const dropped = keysToDrop(editor.settings.pattern, editor.team?.settings?.pattern);
    const settings = structuredClone(editor.settings);
    settings.draft = asDraft || null;
    for (const key of dropped) settings[key] = null;
    /** @type {Team} */
    const team = await (editor.team
      ? call(path(["teams", id]), "PATCH", { revision: editor.team.revision, settings })
      : call(path(["teams"]), "POST", { settings }));

    // The form goes on with the same objects, so the focus and what was typed meanwhile stay.
    for (const key of dropped) editor.settings[key] = null;
    members.forEach((agent, at) => (agent.was = settings.agents[at].was = at));
    editors.delete(id);
    [id, onDisk.data] = [team.id, { team }];
    editors.set(id, { team, settings: editor.settings, saved: fingerprint(settings) });
    saves++;
    if (!signal.aborted) history.replaceState(null, "", link(["teams", id]));
  }

  /** @param {Team} team */
  function remove(team) {
    ask({
      title: `Delete ${nameOf(team)}?`,
      confirm: "Delete",
      danger: true,
      body: () => h("p.wide", null, "This removes ", code(team.path), ". Its runs stay."),
      async submit() {
        await call(path(["teams", id], { revision: team.revision }), "DELETE");
        editors.delete(id);
        location.hash = "#/teams";
      },
    });
  }

  /** @param {{ team: Team | null }} found */
  function draw({ team }) {
    const editor = editors.get(id);
    const [isDraft, hasEdits] = [team?.is_draft ?? true, isEdited(id)];
    const isEditable = editor && (team === null || team.settings !== null);
    const saveAs = (/** @type {boolean} */ asDraft) => () =>
      document.querySelector("form")?.reportValidity() && attempt.run(() => save(asDraft));
    const discard = button("Discard my changes", () => {
      attempt.error = null;
      beginEditing(id, team);
    });
    const problem = team?.error && notice(isDraft ? "warn" : "bad", team.error);
    const actions = isDraft
      ? [
          button("Save draft", null),
          button("Activate", saveAs(false), { glyph: "check", kind: "primary" }),
        ]
      : [
          button("Make draft", saveAs(true)),
          team && !hasEdits
            ? button("Execute", () => execute(team), { glyph: "play", kind: "primary" })
            : button("Save", null, { kind: "primary" }),
        ];
    return h(
      "form.stack.editor",
      { onsubmit: attempt.onSubmit(() => save(isDraft)) },
      heading(
        team ? [h("bdi", null, nameOf(team)), stateOf(team)] : "New collaboration",
        team
          ? code(team.path)
          : "It is saved as an ordinary team file, which the command line runs too.",
        team && button("Delete", () => remove(team), { glyph: "trash", kind: "quiet" }),
      ),
      !isEditable && problem,
      isEditable && [
        teamForm(editor.settings, context),
        team &&
          team.other_keys.length > 0 &&
          notice(
            "info",
            "Saving keeps the file's comments and its other settings: ",
            team.other_keys.join(", "),
            ".",
          ),
        h(
          "div.savebar",
          { key: "save" },
          attempt.failure() || problem,
          hasEdits &&
            editor.team?.revision !== team?.revision &&
            notice("warn", "The file has changed on disk since you began to edit."),
          h(
            "span.caption",
            { role: "status" },
            hasEdits ? "Unsaved changes" : isDraft ? "A draft cannot be executed." : "Saved",
          ),
          h("div.actions", null, hasEdits && discard, actions),
        ),
      ],
    );
  }

  return () => [crumbs("Collaborations", "#/teams", id === "+" ? "New" : id), loaded(onDisk, draw)];
}
