// The frame around every view, and which view an address means.

import { connection } from "./api.js";
import { h, mount, redrawNow } from "./kit/dom.js";
import { icon } from "./kit/icons.js";
import { button, code, empty, notice } from "./kit/parts.js";
import { agentsView } from "./views/agents.js";
import { evalView } from "./views/eval.js";
import { evalsView } from "./views/evals.js";
import { factoryView } from "./views/factory.js";
import { hooksView } from "./views/hooks.js";
import { overviewView } from "./views/overview.js";
import { runView } from "./views/run.js";
import { runsView } from "./views/runs.js";
import { spendView } from "./views/spending.js";
import { teamView } from "./views/team.js";
import { teamsView } from "./views/teams.js";
import { threadView } from "./views/thread.js";
import { threadsView } from "./views/threads.js";

/** @type {{ name: string, title: string, glyph: import("./kit/icons.js").IconName, all: View, one?: View }[]} */
const SECTIONS = [
  { name: "", title: "Overview", glyph: "overview", all: overviewView },
  { name: "teams", title: "Collaborations", glyph: "team", all: teamsView, one: teamView },
  { name: "threads", title: "Threads", glyph: "mail", all: threadsView, one: threadView },
  { name: "runs", title: "Runs", glyph: "runs", all: runsView, one: runView },
  { name: "evals", title: "Evals", glyph: "check", all: evalsView, one: evalView },
  { name: "spend", title: "Spend", glyph: "bars", all: spendView },
  { name: "hooks", title: "Hooks", glyph: "shield", all: hooksView },
  { name: "agents", title: "Agents and tasks", glyph: "server", all: agentsView },
  { name: "factory", title: "Factory", glyph: "layers", all: factoryView },
];
const THEMES = ["system", "light", "dark"];
const THEME_KEY = "folkmoot-theme";

/** @type {View} */
const missingView = () => () =>
  empty("info", "There is no such page", h("a", { href: "#/" }, "Go to the overview"));

let visits = 0;
let current = enter();
let lastKey = "";

function enter() {
  const [route, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, id] = route.split("/").map(decoded);
  const section = SECTIONS.find((it) => it.name === name);
  const view = (id ? section?.one : section?.all) ?? missingView;
  const query = new URLSearchParams(search);
  const leaving = new AbortController();
  document.title = `${section?.title ?? "Not found"} · folkmoot`;
  const draw = view({ id: (id === "-" && query.get("id")) || id, query, signal: leaving.signal });
  return { section, draw, leaving, key: ++visits };
}

/** @param {string} part */
function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

const focusPage = () => document.querySelector("main")?.focus({ preventScroll: true });
const theme = () => document.documentElement.dataset.theme ?? "system";

/** @param {string} [chosen] Without one, the stored choice is applied. */
function setTheme(chosen) {
  const root = document.documentElement;
  root.dataset.theme = chosen ?? theme();
  try {
    if (chosen) localStorage.setItem(THEME_KEY, chosen);
    root.dataset.theme = localStorage.getItem(THEME_KEY) ?? theme();
  } catch {
    // With storage turned off, the choice lasts until the page is loaded again.
  }
}

function sidebar() {
  const links = SECTIONS.map((it) => {
    const props = { href: `#/${it.name}`, "aria-current": it === current.section && "page" };
    const keys = h("kbd", { "aria-hidden": "true" }, `G ${it.title[0]}`);
    return h("a", props, icon(it.glyph), h("span", null, it.title), keys);
  });
  const nextTheme = () => setTheme(THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  return h(
    "aside.sidebar",
    null,
    h("div.brand", null, h("img", { src: "icon.svg", alt: "" }), "folkmoot"),
    h("nav", { "aria-label": "Views" }, links),
    button(`Theme: ${theme()}`, nextTheme, { glyph: "theme", kind: "quiet" }),
  );
}

function frame() {
  const serve = code("folkmoot serve");
  const refused = empty("shield", "This page needs its token", [
    ...["Open the address that ", serve, " printed. The token changes each time that it starts."],
  ]);
  const since = new Date(connection.answeredAt).toLocaleTimeString();
  const lost = notice(
    "bad",
    "The server does not answer. Is ",
    serve,
    ` still running? What you see is from ${since}.`,
  );
  return [
    button("Skip to content", focusPage, { kind: "skip" }),
    sidebar(),
    h(
      "main.page",
      { key: current.key, tabindex: -1 },
      connection.isLost && h("div.lost", null, lost),
      connection.isRefused ? refused : current.draw(),
    ),
  ];
}

addEventListener("hashchange", () => {
  current.leaving.abort();
  document.querySelector("dialog")?.close();
  current = enter();
  scrollTo(0, 0);
  redrawNow();
  focusPage();
});

addEventListener("keydown", (event) => {
  const isTyping =
    event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const section = SECTIONS.find((it) => it.title[0].toLowerCase() === event.key);
  if (lastKey === "g" && section) location.hash = `#/${section.name}`;
  lastKey = event.key;
});

setTheme();
mount(document.querySelector("#app") ?? document.body, frame);
