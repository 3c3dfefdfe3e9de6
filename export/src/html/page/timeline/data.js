// Unpacks what document.rs and columns.rs have written. An event is its place in the columns.

import { element } from "./dom.js";

/**
 * @typedef {{start: number, end: number}} Times
 * @typedef {"steps" | "path" | "work" | "idle" | "calls" | "ranges" | "python" | "other"} Role
 * @typedef {{name: string, brief: string, colour: string, noun: string, isPartial: boolean}} Label
 * @typedef {{id: string, title: string, note: string, isFolded: boolean, tracks: Track[]}} Group
 * @typedef {{id: string, title: string, role: Role, isRecorded: boolean, isFolded: boolean, group: Group, lanes: Lane[]}} Track
 *
 * @typedef {object} Lane Events that are in order and apart.
 * @property {Track} track
 * @property {number} first
 * @property {number} past The place after its last event.
 * @property {boolean} isJoined
 *
 * @typedef {Omit<Track, "id" | "group" | "lanes"> & {lanes: number[], joined: number}} PackedTrack
 * @typedef {object} Packed
 * @property {number} start
 * @property {number} end
 * @property {number} zeroInFile
 * @property {boolean} isPart Whether it is only a part of the trace.
 * @property {(Omit<Group, "tracks"> & {tracks: PackedTrack[]})[]} groups
 * @property {Record<"gaps" | "lengths" | "labels" | "flags", number[]>
 *   & Record<"properties" | "launches" | "origins" | "pythonStacks" | "nativeStacks", (number | null)[]>
 *   & {contents: number[][]}} events
 * @property {[string, string | null, string, string, boolean][]} labels
 * @property {[string, string][][]} properties
 * @property {number[][]} stacks Each with its innermost frame first.
 * @property {string[]} frames
 */

/** Those of item.rs. */
export const FLAGS = {
  beganEarlier: 1,
  endedLater: 2,
  unfinished: 4,
  endLost: 8,
  launchLeftOut: 16,
  joined: 32,
  instant: 64,
};

/** @returns {Promise<Packed>} */
function inflate() {
  const text = atob(element("timeline-data").textContent);
  const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

export const data = await inflate();
export const eventCount = data.events.gaps.length;
export const starts = new Float64Array(eventCount);
export const ends = new Float64Array(eventCount);
/** @type {Lane[]} */
export const lanes = [];

/** @type {Label[]} */
export const labels = data.labels.map(([name, brief, colour, noun, isPartial]) => ({
  name,
  brief: brief ?? name,
  colour,
  noun,
  isPartial,
}));

/**
 * @param {Track} track
 * @param {number} count
 * @param {boolean} isJoined
 */
function unpackLane(track, count, isJoined) {
  const first = lanes.at(-1)?.past ?? 0;
  for (let event = first, reached = 0; event < first + count; event++) {
    starts[event] = reached + data.events.gaps[event];
    reached = starts[event] + data.events.lengths[event];
    ends[event] = reached;
  }
  const lane = { track, first, past: first + count, isJoined };
  lanes.push(lane);
  track.lanes.push(lane);
}

export const groups = data.groups.map((packed) => {
  /** @type {Group} */
  const group = { ...packed, tracks: [] };
  for (const [place, { lanes: counts, joined, ...rest }] of packed.tracks.entries()) {
    const track = { ...rest, id: `${group.id}.${place}`, group, lanes: [] };
    for (const count of counts) unpackLane(track, count, false);
    if (joined) unpackLane(track, joined, true);
    group.tracks.push(track);
  }
  return group;
});

/** The time that has any event. It is more than the chosen time where events cross its edges. */
export const extent = lanes.reduce(
  (all, { first, past }) => ({ start: Math.min(all.start, starts[first]), end: Math.max(all.end, ends[past - 1]) }),
  { start: data.start, end: data.end },
);

/** @type {Map<number, number[]>} */
const packedContents = new Map();
for (const { first, past } of lanes.filter((lane) => lane.isJoined)) {
  for (let event = first; event < past; event++) packedContents.set(event, data.events.contents[packedContents.size]);
}

/**
 * The first place from `low` on for which `isPast` holds, or else `high`.
 * @param {number} low
 * @param {number} high
 * @param {(place: number) => boolean} isPast
 */
function bisect(low, high, isPast) {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

export const laneOf = (/** @type {number} */ event) => lanes[bisect(0, lanes.length, (at) => lanes[at].past > event)];
export const labelOf = (/** @type {number} */ event) => labels[data.events.labels[event]];
export const lengthOf = (/** @type {number} */ event) => ends[event] - starts[event];
export const timesOf = (/** @type {number} */ event) => ({ start: starts[event], end: ends[event] });

/**
 * @param {number} event
 * @param {number} flag
 */
export const has = (event, flag) => (data.events.flags[event] & flag) !== 0;

/**
 * The lane's first event that ends at this time or later, or else `lane.past`.
 * @param {Lane} lane
 * @param {number} time
 */
export const firstFrom = (lane, time) => bisect(lane.first, lane.past, (event) => ends[event] >= time);

/**
 * The lengths of an event, or of all that a joined one stands for, added up.
 * @param {number} event
 */
export const busyTimeOf = (event) => packedContents.get(event)?.[0] ?? lengthOf(event);

/**
 * What an event stands for: the number of each label, with its count. The one with the most time is first.
 * @param {number} event
 */
export function contentsOf(event) {
  const numbers = packedContents.get(event);
  if (!numbers) return [{ label: data.events.labels[event], count: 1 }];
  return Array.from({ length: numbers.length >> 1 }, (_, at) => ({
    label: numbers[2 * at + 1],
    count: numbers[2 * at + 2],
  }));
}

export const countOf = (/** @type {number} */ event) => contentsOf(event).reduce((all, { count }) => all + count, 0);

/** @param {number} event */
export function propertiesOf(event) {
  const number = data.events.properties[event];
  return number === null ? [] : data.properties[number];
}

/**
 * @param {number} event
 * @param {"pythonStacks" | "nativeStacks"} column
 */
export function stackOf(event, column) {
  const number = data.events[column][event];
  return number === null ? [] : data.stacks[number].map((frame) => data.frames[frame]);
}
