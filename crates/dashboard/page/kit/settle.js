// A control that has just appeared, moved or changed its meaning takes no click for a moment. The
// second half of a double click would otherwise approve or remove whatever slid under the pointer.

const SETTLE_MS = 500;
const CONSEQUENTIAL = "button.button:not(.quiet), .order button, .removes";

/** @type {WeakMap<HTMLElement, { label: string | null, left: number, top: number, scrolled: number, timer?: number }>} */
const lastSeen = new WeakMap();

/** Call it whenever the document has changed. */
export function settleControls() {
  /** @type {NodeListOf<HTMLElement>} */
  const controls = document.querySelectorAll(CONSEQUENTIAL);
  const places = [...controls].map((control) => control.getBoundingClientRect());
  controls.forEach((control, at) => {
    const { left, top } = places[at];
    const [before, label] = [lastSeen.get(control), control.textContent];
    // What the user has scrolled, or what sticks to the window meanwhile, has not moved by itself.
    const isStill =
      before?.label === label &&
      Math.abs(before.left - left) < 8 &&
      [0, scrollY - before.scrolled].some((by) => Math.abs(before.top - top - by) < 8);
    let timer = before?.timer;
    if (!isStill) {
      clearTimeout(timer);
      control.toggleAttribute("data-settling", true);
      timer = window.setTimeout(() => control.removeAttribute("data-settling"), SETTLE_MS);
    }
    lastSeen.set(control, { label, left, top, scrolled: scrollY, timer });
  });
}
