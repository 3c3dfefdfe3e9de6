// What the reader has chosen, and who is told when that changes.

import { data } from "./data.js";

/**
 * @import { Times } from "./data.js"
 *
 * @typedef {object} State
 * @property {Times} view
 * @property {Times | undefined} marked The time that a link has pointed at.
 * @property {number | undefined} selected
 * @property {string[]} raised The ids of the groups that are moved to the top.
 * @property {Set<string>} toggled The ids of the groups and tracks that are not folded as they were at first.
 * @property {string} query
 * @property {Set<number> | undefined} found The events that the query matches.
 * @property {boolean[]} foundLabels Whether it matches each label.
 * @property {boolean} showsPath Whether all that is off the critical path is dimmed.
 */

/** @type {State} */
export const state = {
  view: { start: data.start, end: data.end },
  marked: undefined,
  selected: undefined,
  raised: [],
  toggled: new Set(),
  query: "",
  found: undefined,
  foundLabels: [],
  showsPath: false,
};

/** @type {{keys: string[], listener: () => void}[]} */
const watchers = [];

/**
 * Calls the listener after each change of one of these, in the order in which listeners were added.
 * @param {(keyof State)[]} keys
 * @param {() => void} listener
 */
export function watch(keys, listener) {
  watchers.push({ keys, listener });
}

/** @param {Partial<State>} changes */
export function change(changes) {
  Object.assign(state, changes);
  for (const { keys, listener } of watchers) {
    if (keys.some((key) => key in changes)) listener();
  }
}
