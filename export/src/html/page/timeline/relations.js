// How events relate: which call launched which work, what lies around an event, and what explains a gap.

import { data, ends, eventCount, firstFrom, groups, labelOf, laneOf, lanes, lengthOf, starts } from "./data.js";

/** @import { Group, Lane, Role, Times } from "./data.js" */

/** Some profilers round their times to this, so that an event may stick out of the one around it. */
const ROUNDING = 1000;

const launches = new Int32Array(eventCount).fill(-1);
/** @type {Map<number, number[]>} */
const launched = new Map();
for (let event = 0, call = 0; event < eventCount; event++) {
  const step = data.events.launches[event];
  if (step === null) continue;
  call += step;
  launches[event] = call;
  if (!launched.has(call)) launched.set(call, []);
  launched.get(call)?.push(event);
}
for (const works of launched.values()) works.sort((one, other) => starts[one] - starts[other]);

export const launchOf = (/** @type {number} */ work) => (launches[work] < 0 ? undefined : launches[work]);

/** In order. */
export const worksOf = (/** @type {number} */ call) => launched.get(call) ?? [];

/**
 * Its lanes of exact events.
 * @param {Group} group
 * @param {Role[]} roles
 */
export const lanesOf = (group, roles) =>
  group.tracks.flatMap((track) => (roles.includes(track.role) ? track.lanes.filter((lane) => !lane.isJoined) : []));

/**
 * The event of each lane that goes on at this time, with the outermost first.
 * @param {Lane[]} among
 * @param {number} time
 */
function eventsAt(among, time) {
  const found = among.flatMap((lane) => {
    const event = firstFrom(lane, time);
    return event < lane.past && starts[event] <= time ? [event] : [];
  });
  return found.sort((one, other) => starts[one] - starts[other] || ends[other] - ends[one]);
}

const middleOf = (/** @type {number} */ event) => (starts[event] + ends[event]) / 2;

/**
 * The events of a group that hold this one, with the outermost first.
 * @param {number} event
 * @param {Role[]} roles
 * @param {Group} [group]
 */
export function around(event, roles, group = laneOf(event).track.group) {
  const { track } = laneOf(event);
  const holds = (/** @type {number} */ other) =>
    starts[other] <= starts[event] + ROUNDING &&
    ends[other] >= ends[event] - ROUNDING &&
    (lengthOf(other) > lengthOf(event) ||
      (lengthOf(other) === lengthOf(event) && (other < event || laneOf(other).track !== track)));
  return eventsAt(lanesOf(group, roles), middleOf(event)).filter(holds);
}

/**
 * The thread to which idle time is charged, or the thread or GPU through which the critical path leads.
 * @param {number} event
 */
export function originOf(event) {
  const place = data.events.origins[event];
  return place === null ? undefined : groups[place];
}

/**
 * The work, the call or the range that some idle time, or a part of the critical path, stands for.
 * @param {number} event
 */
export function sourceOf(event) {
  const group = originOf(event);
  if (!group) return undefined;
  const isNamesake = (/** @type {number} */ work) => labelOf(work).name === labelOf(event).name;
  return (
    eventsAt(lanesOf(group, ["work"]), middleOf(event)).find(isNamesake) ??
    around(event, ["calls"], group).at(0) ??
    around(event, ["ranges"], group).at(-1) ??
    around(event, ["python"], group).at(-1)
  );
}

/**
 * Where one step from this event leads: from work to its launch, from a launch to its work, from a gap to its cause.
 * @param {number} event
 * @returns {number | undefined}
 */
export const partnerOf = (event) => launchOf(event) ?? worksOf(event).at(0) ?? sourceOf(event);

const pathLanes = lanes.filter((lane) => lane.track.role === "path");
export const hasPath = pathLanes.length > 0;

/**
 * Whether some part of the critical path stands for this event.
 * @param {number} event
 */
export function isOnPath(event) {
  for (const lane of pathLanes) {
    for (let part = firstFrom(lane, starts[event]); part < lane.past && starts[part] <= ends[event]; part++) {
      if (sourceOf(part) === event) return true;
    }
  }
  return false;
}

/** @type {Set<number> | undefined} */
let pathEvents;

/** The parts of the critical path, and the events that they stand for. */
export function eventsOnPath() {
  if (pathEvents) return pathEvents;
  pathEvents = new Set();
  for (const { first, past } of pathLanes) {
    for (let part = first; part < past; part++) pathEvents.add(part).add(sourceOf(part) ?? part);
  }
  return pathEvents;
}

/**
 * The event that is this very time, or else the longest idle time in it.
 * @param {Times} times
 * @param {Group[]} among
 */
export function eventFor({ start, end }, among) {
  const all = among.flatMap((group) => lanesOf(group, ["steps", "work", "idle", "calls", "ranges"]));
  for (const lane of all) {
    const event = firstFrom(lane, (start + end) / 2);
    if (event < lane.past && starts[event] === start && ends[event] === end) return event;
  }
  const overlap = (/** @type {number} */ event) => Math.min(end, ends[event]) - Math.max(start, starts[event]);
  /** @type {number | undefined} */
  let longest;
  for (const lane of all.filter(({ track }) => track.role === "idle")) {
    for (let event = firstFrom(lane, start); event < lane.past && starts[event] < end; event++) {
      if (overlap(event) > (longest === undefined ? 0 : overlap(longest))) longest = event;
    }
  }
  return longest;
}
