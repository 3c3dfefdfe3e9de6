// Gives each lane its place from top to bottom, and writes the titles. Folding squeezes lanes into a strip.

import { groups, laneOf } from "./data.js";
import { element, make, scroller } from "./dom.js";
import { change, state, watch } from "./state.js";

/**
 * @import { Group, Lane, Track } from "./data.js"
 * @typedef {{top: number, height: number}} Band
 * @typedef {Band & {lane: Lane, isSqueezed: boolean}} Row
 * @typedef {Band & {text: string, note?: string, folds?: Group | Track}} Title A group's has a note.
 */

export const ROW = 19;
const [HEADING, TRACK_GAP, GROUP_GAP] = [21, 3, 3];
/** A strip has no room for more of one track's lanes. */
const MOST_SQUEEZED = 16;

export const layout = {
  /** @type {Row[]} From the top. */
  rows: [],
  /** @type {Title[]} */
  titles: [],
  /** @type {Map<Lane, Row>} */
  byLane: new Map(),
  height: 0,
};

export const isFolded = (/** @type {Group | Track} */ part) => part.isFolded !== state.toggled.has(part.id);

/**
 * @param {Lane[]} all
 * @param {number} height
 * @param {boolean} isSqueezed
 */
function addRows(all, height, isSqueezed) {
  const kept = isSqueezed ? all.filter((lane, at) => at < MOST_SQUEEZED || lane.isJoined) : all;
  for (const [at, lane] of kept.entries()) {
    const row = { lane, top: layout.height + (at * height) / kept.length, height: height / kept.length, isSqueezed };
    layout.rows.push(row);
    layout.byLane.set(lane, row);
  }
  layout.height += height;
}

/** @param {Track} track */
function addTrack(track) {
  const [exact, joined] = [false, true].map((wanted) => track.lanes.filter((lane) => lane.isJoined === wanted));
  if (exact.length) {
    const [folds, isSqueezed] = [exact.length > 1 ? track : undefined, exact.length > 1 && isFolded(track)];
    layout.titles.push({ top: layout.height, height: ROW, text: track.title, folds });
    addRows(exact, ROW * (isSqueezed ? Math.min(2, exact.length / 2) : exact.length), isSqueezed);
  }
  if (joined.length) {
    layout.titles.push({ top: layout.height, height: ROW, text: exact.length ? "joined" : `${track.title}, joined` });
    addRows(joined, ROW, false);
  }
  layout.height += TRACK_GAP;
}

/** @param {Group} group */
function addGroup(group) {
  layout.titles.push({ top: layout.height, height: HEADING, text: group.title, note: group.note, folds: group });
  layout.height += HEADING;
  const strip = Math.min(3 * ROW, Math.max(ROW, Math.round(4.5 * group.tracks.length)));
  for (const track of group.tracks) {
    if (isFolded(group)) addRows(track.lanes, strip / group.tracks.length, true);
    else addTrack(track);
  }
  layout.height += GROUP_GAP;
}

/** The steps and the critical path stay on top, as a ruler for the rest. */
function orderedGroups() {
  const first = ["run", ...state.raised].flatMap((id) => groups.filter((group) => group.id === id));
  return [...new Set([...first, ...groups])];
}

/**
 * @param {(Group | Track)[]} parts
 * @param {boolean} wanted
 */
export function setFolded(parts, wanted) {
  const ids = parts.filter((part) => isFolded(part) !== wanted).map((part) => part.id);
  const toggled = new Set(state.toggled);
  for (const id of ids) if (!toggled.delete(id)) toggled.add(id);
  if (ids.length) change({ toggled });
}

/** @param {Title} title */
function makeTitle({ top, height, text, note, folds }) {
  const parts = note === undefined ? [text] : [make("b", {}, text), " ", make("span", {}, note)];
  const title = make(folds ? "button" : "div", { title: note ? `${text}, ${note}` : text }, ...parts);
  title.className = note === undefined ? "track" : "group";
  Object.assign(title.style, { top: `${top}px`, height: `${height}px` });
  if (folds) {
    // The keyboard folds from the picture, so that it need not pass through every title.
    title.tabIndex = -1;
    title.setAttribute("aria-expanded", `${!isFolded(folds)}`);
    title.addEventListener("mousedown", (event) => event.preventDefault());
    title.addEventListener("click", () => setFolded([folds], !isFolded(folds)));
  }
  return title;
}

function arrangeRows() {
  const ordered = orderedGroups();
  Object.assign(layout, { rows: [], titles: [], byLane: new Map(), height: 0 });
  for (const group of ordered) addGroup(group);
  element("titles").replaceChildren(...layout.titles.map(makeTitle));
  element("tracks").style.height = `${Math.ceil(layout.height)}px`;
  element("restore-order").hidden = ordered.every((group, at) => group === groups[at]);
}

/**
 * A lane that a strip has no room for is given its track's last row.
 * @param {Lane} lane
 */
export const rowOfLane = (lane) =>
  /** @type {Row} */ (layout.byLane.get(lane) ?? layout.byLane.get(lane.track.lanes[MOST_SQUEEZED - 1]));

export const rowOf = (/** @type {number} */ event) => rowOfLane(laneOf(event));

/** @param {Band} band */
export function scrollToBand({ top, height }) {
  const least = top + height + ROW - scroller.clientHeight;
  scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, least), top - HEADING - ROW);
}

/** @param {number} event */
export function unfoldTo(event) {
  const { track, isJoined } = laneOf(event);
  setFolded(isJoined ? [track.group] : [track.group, track], false);
}

/**
 * Puts a GPU and a thread next to each other, and scrolls to where the one's idle time meets the other's calls.
 * @param {Group[]} together
 */
export function raise(together) {
  const ordered = groups.filter((group) => together.includes(group));
  change({ raised: ordered.map((group) => group.id) });
  setFolded(ordered, false);
  scroller.scrollTop = 0;
  const last = ordered.at(-1);
  if (last) scrollToBand({ top: rowOfLane(last.tracks[0].lanes[0]).top, height: 4 * ROW });
}

element("restore-order").addEventListener("click", () => {
  change({ raised: [] });
  element("rows").focus({ preventScroll: true });
});
watch(["raised", "toggled"], arrangeRows);
arrangeRows();
