import { h } from "./dom.js";

/** Strokes on a grid of 16. */
const STROKES = {
  overview: "M2.5 2.5h4.5v6h-4.5zM9.5 2.5h4v3.5h-4zM9.5 8.5h4v5h-4zM2.5 11h4.5v2.5h-4.5z",
  team: "M6 7.5a2.3 2.3 0 1 0 0-4.6 2.3 2.3 0 0 0 0 4.6zM1.8 13.2c.4-2.2 2-3.4 4.2-3.4s3.8 1.2 4.2 3.4M10.7 3.2a2.2 2.2 0 0 1 0 4.1M12.2 10.2c1.1.5 1.8 1.5 2 3",
  runs: "M2 4h7M5 8h9M3.5 12h6",
  shield: "M8 1.8l5 1.9v4c0 3-2 5.3-5 6.5-3-1.2-5-3.5-5-6.5v-4z",
  server: "M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.75h.01M5 11.25h.01",
  layers: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  play: "M4.5 2.8l8.5 5.2-8.5 5.2z",
  stop: "M4 4h8v8h-8z",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  check: "M3 8.5l3.2 3.2 6.8-7.2",
  fork: "M4.5 2.5v11M11.5 2.5v2c0 3.5-7 2-7 6",
  columns: "M2 3h12v10h-12zM8 3v10",
  download: "M8 2.5v8M4.8 7.5l3.2 3.2 3.2-3.2M3 13.5h10",
  prompt: "M3 3.5h10M3 6.5h10M3 9.5h10M3 12.5h5",
  tool: "M3 4.5l3.5 3.5-3.5 3.5M8.5 12h4.5",
  mail: "M2 3.5h12v9h-12zM2 4.5l6 4.5 6-4.5",
  route: "M2 8h4l3-4h5M6 8l3 4h2M12 2l2 2-2 2",
  alert: "M8 2.2l6.2 11h-12.4zM8 6.5v3M8 11.4v.01",
  info: "M8 14a6 6 0 1 0 0-12 6 6 0 0 0 0 12zM8 7.5v3.5M8 5.2v.01",
  up: "M4 10l4-4 4 4",
  down: "M4 6l4 4 4-4",
  left: "M10 4l-4 4 4 4",
  right: "M6 4l4 4-4 4",
  first: "M12 4l-4 4 4 4M4.5 4v8",
  last: "M4 4l4 4-4 4M11.5 4v8",
  trash: "M3 4.5h10M6.5 4.5v-2h3v2M4.3 4.5l.6 9h6.2l.6-9",
  clip: "M13 7.5l-5 5a3 3 0 0 1-4.3-4.3l5.3-5.2a2 2 0 0 1 2.8 2.8l-5.2 5.3a1 1 0 0 1-1.4-1.4l4.8-4.7",
  bars: "M3.5 13v-4M8 13v-10M12.5 13v-7",
  theme: "M8 14a6 6 0 1 0 0-12 6 6 0 0 0 0 12zM8 2v12M8 5.5h5.4M8 8h6M8 10.5h5.4",
};

/** @typedef {keyof typeof STROKES} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: STROKES[name] }));
