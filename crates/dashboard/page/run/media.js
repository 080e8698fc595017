// An image or a PDF that an agent was given.

import { h, redraw } from "../kit/dom.js";
import { counted, grouped, messageOf } from "../kit/format.js";
import { button } from "../kit/parts.js";

/**
 * The address of each file that has been loaded, or why it could not be.
 * @type {Map<string, { url?: string, failure?: string }>}
 */
const loadedMedia = new Map();

/** @type {(media: Media, source: RunSource) => Promise<void>} */
async function loadMedia(media, source) {
  loadedMedia.set(media.sha256, {});
  try {
    const bytes = await source.media(media.sha256);
    // A trace may claim any type, and a page must never be opened from one.
    const isPicture = /^image\/(png|jpeg|gif|webp)$/.test(media.media_type);
    const type = isPicture ? media.media_type : "application/octet-stream";
    loadedMedia.set(media.sha256, { url: URL.createObjectURL(new Blob([bytes], { type })) });
  } catch (error) {
    loadedMedia.set(media.sha256, { failure: messageOf(error) });
  }
  redraw();
}

/** @type {(media: Media, source: RunSource) => Promise<void>} */
async function saveMedia(media, source) {
  if (!loadedMedia.get(media.sha256)?.url) await loadMedia(media, source);
  const href = loadedMedia.get(media.sha256)?.url;
  const download = `${media.name.replace(/^.*\/|\.pdf$/gi, "")}.pdf`;
  if (href) Object.assign(document.createElement("a"), { href, download }).click();
}

/** @type {(media: Media, source: RunSource) => VNode} */
export function mediaView(media, source) {
  const { name, width, height, pages } = media;
  if (width && !loadedMedia.has(media.sha256)) void loadMedia(media, source);
  const { url, failure } = loadedMedia.get(media.sha256) ?? {};
  const extent = width ? `${width} × ${height}` : counted(pages ?? 0, "page");
  return h(
    "figure.media",
    null,
    width && url ? h("img", { src: url, alt: name }) : null,
    h(
      "figcaption.caption",
      null,
      h("bdi", null, name),
      ` · ${extent} · ${grouped(media.bytes)} bytes `,
      failure,
      !width && button("Save", () => saveMedia(media, source), { kind: "quiet small" }),
    ),
  );
}
