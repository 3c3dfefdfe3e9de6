// Moves the selection: along a lane, across lanes, to a related event, and back.

import { ends, firstFrom, laneOf, starts, timesOf } from "./data.js";
import { partnerOf } from "./relations.js";
import { isFolded, layout, raise, rowOf, scrollToBand, unfoldTo } from "./rows.js";
import { change, state } from "./state.js";
import { bringIntoView, goTo, show, span } from "./view.js";

/** @import { Lane, Times } from "./data.js" */

/** @type {{selected: number, view: Times}[]} Where each jump started. */
const trail = [];
/** @type {number | undefined} The time that moves up and down keep to, so that they do not drift. */
let anchor;

/** @param {number | undefined} event */
export function select(event) {
  [trail.length, anchor] = [0, undefined];
  change({ selected: event });
}

/** @param {number} event */
export function reveal(event) {
  unfoldTo(event);
  bringIntoView(timesOf(event));
  scrollToBand(rowOf(event));
}

/** @param {number} event */
export function jumpTo(event) {
  if (state.selected !== undefined) trail.push({ selected: state.selected, view: state.view });
  anchor = undefined;
  change({ selected: event });
  reveal(event);
}

/** The event that going back selects. */
export const cameFrom = () => trail.at(-1)?.selected;

export function goBack() {
  const last = trail.pop();
  if (!last) return;
  change(last);
  scrollToBand(rowOf(last.selected));
}

/** The event at the other end of the selected one's arrow. A graph's launch has many, and leads back to the one it came from. */
export function counterpart() {
  const [from, { selected }] = [cameFrom(), state];
  if (selected === undefined) return undefined;
  return from !== undefined && partnerOf(from) === selected ? from : partnerOf(selected);
}

export function goToCounterpart() {
  const other = counterpart();
  if (other === undefined) return;
  if (other === cameFrom()) goBack();
  else jumpTo(other);
}

export function showBoth() {
  const [other, { selected }] = [counterpart(), state];
  if (selected === undefined || other === undefined) return;
  unfoldTo(other);
  raise([selected, other].map((event) => laneOf(event).track.group));
  goTo({ start: Math.min(starts[selected], starts[other]), end: Math.max(ends[selected], ends[other]) }, 0.15);
  for (const event of [other, selected]) scrollToBand(rowOf(event));
}

/**
 * @param {Lane} lane
 * @param {number} time
 */
export function nearest(lane, time) {
  const next = Math.min(firstFrom(lane, time), lane.past - 1);
  return next > lane.first && time - ends[next - 1] < starts[next] - time ? next - 1 : next;
}

const isInView = (/** @type {number} */ event) => ends[event] >= state.view.start && starts[event] <= state.view.end;

/** The middle of what is in view of the selected event, or else of the view. */
export function focusTime() {
  const { selected, view } = state;
  const { start, end } = selected !== undefined && isInView(selected) ? timesOf(selected) : view;
  return (Math.max(start, view.start) + Math.min(end, view.end)) / 2;
}

/**
 * Goes to the next lane that has an event in view. What is folded counts as one lane.
 * @param {1 | -1} down
 */
export function moveAcross(down) {
  const stopOf = (/** @type {Lane} */ lane) => {
    const { track } = lane;
    if (isFolded(track.group)) return track.group;
    return isFolded(track) && !lane.isJoined ? track : lane;
  };
  const [{ selected }, { rows }] = [state, layout];
  const time = anchor !== undefined && anchor >= state.view.start && anchor <= state.view.end ? anchor : focusTime();
  const here = selected === undefined ? undefined : rowOf(selected);
  for (let at = here ? rows.indexOf(here) + down : 0; rows[at]; at += here ? down : 1) {
    const event = nearest(rows[at].lane, time);
    if (!isInView(event) || (here && stopOf(here.lane) === stopOf(rows[at].lane))) continue;
    select(event);
    anchor = time;
    return scrollToBand(rows[at]);
  }
}

/** @param {1 | -1} forwards */
export function moveAlong(forwards) {
  if (state.selected === undefined) return moveAcross(1);
  const { first, past } = laneOf(state.selected);
  const event = Math.max(first, Math.min(past - 1, state.selected + forwards));
  select(event);
  if (!isInView(event)) show(starts[event] - span() / 2, span());
}
