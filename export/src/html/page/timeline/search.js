// Finds events by their whole names. Idle time, steps and the critical path only repeat those, and are left out.

import { contentsOf, data, ends, labels, lanes, starts } from "./data.js";
import { canvas, element } from "./dom.js";
import { counted, separated } from "./format.js";
import { reveal, select } from "./selection.js";
import { change, state, watch } from "./state.js";

const searchBox = /** @type {HTMLInputElement} */ (element("find"));

const hits = {
  /** @type {number[]} By their starts. */
  events: [],
  /** For each of those and for their end, how many events come before. A joined one may stand for several. */
  before: [0],
  /** How many events did not match, but might have by their whole names. */
  unsure: 0,
  isLiteral: false,
};

/**
 * Whether each label matches. A text that some name holds is taken as it is, even if it is also a pattern: `f(int)` as
 * a pattern would not find `f(int)`, and `[CUDA memset]` would find nearly everything.
 * @param {string} query
 */
function matchLabels(query) {
  const lower = query.toLowerCase();
  // What a bar says must find it too, and that may be spelled otherwise.
  const byName = (/** @type {(name: string) => boolean} */ test) =>
    labels.map(({ name, brief }) => test(name) || test(brief));
  const literally = byName((name) => name.toLowerCase().includes(lower));
  if (!literally.includes(true)) {
    try {
      const pattern = new RegExp(query, "i");
      return { matches: byName((name) => pattern.test(name)), isLiteral: false };
    } catch {
      // It is no pattern.
    }
  }
  return { matches: literally, isLiteral: true };
}

function runSearch() {
  if (searchBox.value !== state.query) searchBox.value = state.query;
  Object.assign(hits, { events: [], before: [0], unsure: 0 });
  if (!state.query) return change({ found: undefined, foundLabels: [] });
  const { matches, isLiteral } = matchLabels(state.query);
  /** @type {Map<number, number>} */
  const counts = new Map();
  for (const { first, past } of lanes.filter((lane) => lane.track.isRecorded)) {
    for (let event = first; event < past; event++) {
      for (const { label, count } of contentsOf(event)) {
        if (matches[label]) counts.set(event, (counts.get(event) ?? 0) + count);
        else if (labels[label].isPartial) hits.unsure += count;
      }
    }
  }
  Object.assign(hits, { isLiteral, events: [...counts.keys()].sort((one, other) => starts[one] - starts[other]) });
  for (const [at, event] of hits.events.entries()) hits.before.push(hits.before[at] + (counts.get(event) ?? 0));
  change({ found: new Set(hits.events), foundLabels: matches });
}

const placeInHits = () => (state.selected === undefined ? -1 : hits.events.indexOf(state.selected));

function describeHits() {
  const [at, total] = [placeInHits(), hits.before[hits.events.length]];
  const [from, to] = [hits.before[at] + 1, hits.before[at + 1]];
  const place = at < 0 ? "" : `${separated(from)}${to > from ? `–${separated(to)}` : ""} of `;
  const parts = [
    `${place}${counted(total, "event")}${data.isPart ? " in this part of the trace" : ""}`,
    hits.isLiteral && /[\\^$*+?()[\]{}|]/.test(state.query) && "as plain text",
    hits.unsure > 0 && `and perhaps more among ${separated(hits.unsure)} whose whole names the page has no room for`,
  ];
  element("found").textContent = state.query ? parts.filter(Boolean).join(", ") : "";
  for (const id of ["previous", "next"]) element(id).toggleAttribute("disabled", total === 0);
}

/**
 * Goes on from the selected event, or else from the edge of the view, and wraps around.
 * @param {1 | -1} forwards
 */
export function goToHit(forwards) {
  const [{ events }, { selected, view }, at] = [hits, state, placeInHits()];
  if (!events.length) return;
  const isAhead = (/** @type {number} */ event) => {
    if (selected !== undefined) return starts[event] >= starts[selected];
    return forwards > 0 ? ends[event] >= view.start : starts[event] > view.end;
  };
  const place = at < 0 ? Math.max(0, events.findIndex(isAhead)) + Math.min(0, forwards) : at + forwards;
  const event = events[(place + events.length) % events.length];
  select(event);
  reveal(event);
}

export function focusSearch() {
  searchBox.focus();
  searchBox.select();
}

searchBox.addEventListener("input", () => change({ query: searchBox.value }));
searchBox.addEventListener("keydown", (event) => {
  if (event.key === "Enter") goToHit(event.shiftKey ? -1 : 1);
  else if (event.key === "ArrowDown") canvas.focus({ preventScroll: true });
  else return;
  event.preventDefault();
});
watch(["query"], runSearch);
watch(["found", "selected"], describeHits);
describeHits();
