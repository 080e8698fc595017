// Talking to the server.

import { redraw } from "./kit/dom.js";
import { messageOf } from "./kit/format.js";

const POLL_MS = 2000;
const TOKEN_KEY = "folkmoot-token";

/** How the last request went. */
export const connection = { isRefused: false, isLost: false, answeredAt: Date.now() };

/** A request that the server has answered, and not carried out. */
export class Refusal extends Error {
  status = 0;
}

const token = takeToken();

/** Moves the token out of the address, so that a copied link does not carry it. */
function takeToken() {
  const given = new URLSearchParams(location.search).get("token");
  try {
    if (given) localStorage.setItem(TOKEN_KEY, given);
    history.replaceState(null, "", location.pathname + location.hash);
    return localStorage.getItem(TOKEN_KEY);
  } catch {
    // With storage turned off, the address is the only place for it.
    return given;
  }
}

/**
 * A path with its parts and its parameters encoded. Blank parameters are left out.
 * @param {string[]} parts
 * @param {Record<string, unknown>} [params]
 */
export function path(parts, params = {}) {
  // A browser would take these out of the path.
  const dots = parts.find((part) => /^\.\.?$/.test(part));
  const given = Object.entries({ ...params, id: dots }).filter(
    ([, value]) => value != null && value !== "",
  );
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `/${parts.map((part) => (part === dots ? "-" : encodeURIComponent(part))).join("/")}${given.length ? `?${query}` : ""}`;
}

/** @type {typeof path} */
export const link = (parts, params) => `#${path(parts, params)}`;

/**
 * @param {string} route
 * @param {RequestInit} [init]
 */
export async function request(route, init = {}) {
  const headers = { authorization: `Bearer ${token}`, ...init.headers };
  const response = await fetch(`/api/v1${route}`, { ...init, headers }).catch(() => null);
  if (!init.signal?.aborted) connection.isLost = !response;
  if (!response) throw new Error("The server does not answer. Is `folkmoot serve` still running?");
  connection.isRefused = response.status === 401;
  connection.answeredAt = Date.now();
  if (!response.ok)
    throw Object.assign(new Refusal((await response.json()).error), { status: response.status });
  return response;
}

/**
 * @template T
 * @param {string} route
 * @param {string} [method]
 * @param {unknown} [body]
 * @returns {Promise<T>}
 */
export async function call(route, method = "GET", body = undefined) {
  const headers = { "content-type": "application/json" };
  const response = await request(route, { method, headers, body: JSON.stringify(body) });
  return JSON.parse((await response.text()) || "null");
}

/** The ids of the teams that can be run. */
export async function activeTeams() {
  /** @type {Teams} */
  const teams = await call(path(["teams"], { limit: 500 }));
  return teams.items.filter((team) => !team.is_draft && !team.error).map((team) => team.id);
}

/**
 * A file as the routes take it.
 * @param {File} file
 * @returns {Promise<{ name: string, data: unknown }>}
 */
export const upload = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ name: file.name, data: String(reader.result).split(",")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });

/** @param {number} millis */
export const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

/**
 * Keeps what `load` gives fresh while the tab shows, with one request at a time.
 * @template T
 * @param {AbortSignal} signal
 * @param {() => Promise<T>} load
 * @returns {Resource<T>}
 */
export function watch(signal, load) {
  let latest = Promise.resolve();
  let isQueued = false;
  /** @type {Resource<T>} */
  const resource = {
    data: null,
    error: null,
    loadedAt: 0,
    reload() {
      if (!isQueued) latest = latest.then(refresh);
      isQueued = true;
      return latest;
    },
  };
  async function refresh() {
    isQueued = false;
    try {
      [resource.data, resource.error, resource.loadedAt] = [await load(), null, Date.now()];
    } catch (error) {
      // The frame tells of a lost connection, once for all.
      resource.error = connection.isLost ? null : messageOf(error);
    }
    redraw();
  }
  (async () => {
    while (!signal.aborted && !connection.isRefused) {
      if (!document.hidden) await resource.reload();
      await sleep(document.hidden ? 250 : POLL_MS);
    }
  })();
  return resource;
}

/**
 * Reads a run's events until the stream ends or drops.
 * @param {string} run
 * @param {{ lastId: string }} cursor Moved on with each record, so the next call goes on from it.
 * @param {AbortSignal} signal
 * @param {(name: string, data: string) => void} receive
 */
export async function listen(run, cursor, signal, receive) {
  const headers = { "last-event-id": cursor.lastId };
  const response = await request(path(["runs", run, "events"]), { headers, signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop() ?? "";
    for (const block of blocks) {
      const lines = block.split("\n");
      const part = (/** @type {string} */ start) =>
        lines.find((line) => line.startsWith(start))?.slice(start.length);
      cursor.lastId = part("id: ") ?? cursor.lastId;
      receive(part("event: ") ?? "", part("data: ") ?? "");
    }
  }
}

/**
 * @template T
 * @typedef {{ list: Resource<T>, set(key: string, value: unknown): Promise<void>, offset(): number }} Filtered
 */

/**
 * A list whose filters and page are in the address, so that reloading and going back keep them.
 * @template T
 * @param {Visit} visit
 * @param {string} name
 * @param {number} limit
 * @param {(query: URLSearchParams) => Record<string, unknown>} [toParams]
 * @returns {Filtered<T>}
 */
export function watchFiltered({ query, signal }, name, limit, toParams = Object.fromEntries) {
  /** @type {Resource<T>} */
  const list = watch(signal, () => call(path([name], { ...toParams(query), limit })));
  /** @type {(key: string, value: unknown) => Promise<void>} */
  const set = (key, value) => {
    query.delete("offset");
    if (value) query.set(key, String(value));
    else query.delete(key);
    history.replaceState(null, "", location.hash.split("?")[0] + (query.size ? `?${query}` : ""));
    return list.reload();
  };
  return { list, set, offset: () => Number(query.get("offset")) };
}
