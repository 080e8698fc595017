// Elements as plain data, and patching the document to match. Text only ever becomes text nodes.
// Patching, unlike replacing, keeps focus, selection and open details while a view updates.

import { settleControls } from "./settle.js";

const SVG_TAGS = new Set(["svg", "path"]);
/** @type {Map<Element, () => Child>} */
const roots = new Map();
/** @type {WeakMap<Node, VNode>} */
const drawnAs = new WeakMap();
let isRedrawDue = false;

/**
 * Describes an element.
 * @param {string} selector A tag and its classes, such as `div.card`.
 * @param {Props | null} props Attributes, `on…` handlers, `style` as an object, and `key`.
 * @param {...Child} children
 * @returns {VNode}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, props?.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: names || null }, children: flatten(children) };
}

/**
 * Keeps `parent` filled with what `draw` gives, for as long as it is in the document.
 * @param {Element} parent
 * @param {() => Child} draw
 */
export function mount(parent, draw) {
  roots.set(parent, draw);
  patchChildren(parent, flatten([draw()]));
  // A dialog is shown, and so has its places, only after it is mounted.
  queueMicrotask(settleControls);
}

/** Draws everything again before the next frame. Event handlers need not call it. */
export function redraw() {
  if (isRedrawDue) return;
  isRedrawDue = true;
  requestAnimationFrame(redrawNow);
}

export function redrawNow() {
  isRedrawDue = false;
  const page = document.documentElement;
  const wasAtEnd = scrollY > 0 && scrollY + innerHeight >= page.scrollHeight - 8;
  for (const [parent, draw] of roots) {
    if (parent.isConnected) patchChildren(parent, flatten([draw()]));
    else roots.delete(parent);
  }
  if (wasAtEnd && document.querySelector("[data-follows]")) scrollTo(scrollX, page.scrollHeight);
  settleControls();
}

/**
 * @param {Child[]} children
 * @returns {(VNode | string)[]}
 */
function flatten(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return flatten(child);
    // An absent child keeps its place, so that its siblings keep their elements.
    if (child == null || child === false) return [""];
    return [typeof child === "number" ? String(child) : child];
  });
}

/**
 * @param {Element} parent
 * @param {(VNode | string)[]} children
 */
function patchChildren(parent, children) {
  /** @type {(child: VNode | string | undefined, position: number) => string} */
  const identity = (child, position) =>
    typeof child === "object"
      ? `${child.tag} ${child.props.key ?? `@${position}`}`
      : `@${position}`;
  const before = [...parent.childNodes];
  const unused = new Map(before.map((node, at) => [identity(drawnAs.get(node), at), node]));
  const nodes = children.map((child, at) => {
    const found = unused.get(identity(child, at));
    unused.delete(identity(child, at));
    if (typeof child !== "string") return patchElement(found, child);
    if (found && found.nodeValue !== child) found.nodeValue = child;
    return found ?? document.createTextNode(child);
  });
  const kept = new Set(nodes);
  for (const node of before) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {ChildNode | undefined} found
 * @param {VNode} wanted
 */
function patchElement(found, wanted) {
  const { tag, props } = wanted;
  const space = SVG_TAGS.has(tag) ? "2000/svg" : "1999/xhtml";
  const element = /** @type {HTMLElement} */ (
    found ?? document.createElementNS(`http://www.w3.org/${space}`, tag)
  );
  const before = drawnAs.get(element)?.props ?? {};
  drawnAs.set(element, wanted);
  // Children first: a select takes a value only once it has the option.
  patchChildren(element, wanted.children);
  for (const name of new Set([...Object.keys(before), ...Object.keys(props)])) {
    const value = props[name];
    if (name.startsWith("on")) element.addEventListener(name.slice(2), dispatch);
    else if (name === "style") setStyle(element, /** @type {Props} */ (value ?? {}));
    else if (name === "value" || name === "checked") setState(element, name, value);
    else if (name === "key" || value === before[name]) continue;
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {Props} style
 */
function setStyle(element, style) {
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, `${value}`);
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {unknown} value
 */
function setState(element, name, value) {
  const isBeingTyped = element === document.activeElement && name === "value";
  // A number that cannot be read must stay and be refused, and not pass for a blank.
  const isMistyped = element instanceof HTMLInputElement && element.validity.badInput;
  if (!isBeingTyped && !isMistyped) Reflect.set(element, name, value ?? "");
}

/** @param {Event} event */
function dispatch(event) {
  const handler = drawnAs.get(/** @type {Node} */ (event.currentTarget))?.props[`on${event.type}`];
  if (typeof handler === "function") Promise.resolve(handler(event)).finally(redraw);
  redraw();
}
