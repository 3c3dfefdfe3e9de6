// Zooms and pans, and converts between times and pixels.

import { data, extent } from "./data.js";
import { element, scroller } from "./dom.js";
import { spell } from "./format.js";
import { change, state, watch } from "./state.js";

/** @import { Times } from "./data.js" */

const SHORTEST_VIEW = 100;

export const span = () => Math.max(1, state.view.end - state.view.start);

/** @param {number} width That of the whole picture, of which the tracks' titles take the left. */
export function scaleFor(width) {
  const left = width < 560 ? 84 : 132;
  const [start, perNano] = [state.view.start, Math.max(1, width - left) / span()];
  return {
    left,
    width,
    xOf: (/** @type {number} */ time) => left + (time - start) * perNano,
    timeAt: (/** @type {number} */ x) => start + (x - left) / perNano,
  };
}

/** @typedef {ReturnType<typeof scaleFor>} Scale */

export const screenScale = () => scaleFor(scroller.clientWidth);

/**
 * @param {number} start
 * @param {number} length
 */
export function show(start, length) {
  const kept = Math.min(Math.max(length, SHORTEST_VIEW), extent.end - extent.start);
  const from = Math.min(Math.max(start + (length - kept) / 2, extent.start), extent.end - kept);
  change({ view: { start: from, end: from + kept } });
}

export const showAll = () => change({ view: { start: data.start, end: data.end } });

/**
 * @param {Times} times
 * @param {number} [margin] What is added on each side, as a share of their length.
 */
export function goTo({ start, end }, margin = 1) {
  show(start - margin * (end - start), (1 + 2 * margin) * (end - start));
}

export const pan = (/** @type {number} */ share) => show(state.view.start + share * span(), span());

/**
 * @param {number} factor
 * @param {number} [fixed] The time that stays where it is.
 */
export function zoom(factor, fixed = (state.view.start + state.view.end) / 2) {
  const length = Math.max(SHORTEST_VIEW, span() * factor);
  show(fixed - ((fixed - state.view.start) * length) / span(), length);
}

/**
 * Moves no more than it takes for these times to be in view, and wide enough to be seen.
 * @param {Times} times
 */
export function bringIntoView({ start, end }) {
  const length = end - start;
  const wanted = length > 0 && length < span() / 200 ? 20 * length : Math.max(span(), 1.25 * length);
  if (wanted !== span() || start < state.view.start || end > state.view.end) show((start + end - wanted) / 2, wanted);
}

/**
 * The option that chooses these times. It goes by the file's clock.
 * @param {Times} times
 */
export function filterFor({ start, end }) {
  const seconds = (/** @type {number} */ nanos) =>
    `${(Math.max(0, nanos + data.zeroInFile) / 1e9).toFixed(9).replace(/\.?0+$/, "")}s`;
  return `--filter-time ${seconds(Math.floor(start))}/${seconds(Math.ceil(Math.max(end, start + 1)))}`;
}

function describeView() {
  const [{ start, end }, shown] = [state.view, element("shown")];
  shown.textContent = `${start ? spell(start, span() / 100) : 0} to ${spell(end, span() / 100)} (${spell(end - start)})`;
  Object.assign(shown.dataset, state.view);
  element("view-filter").textContent = filterFor(state.view);
}

watch(["view"], describeView);
describeView();
