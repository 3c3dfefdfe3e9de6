// Says all that the page knows about one event, as terms with their lines.

import {
  busyTimeOf,
  contentsOf,
  countOf,
  data,
  ends,
  FLAGS,
  has,
  labelOf,
  labels,
  laneOf,
  lengthOf,
  propertiesOf,
  stackOf,
  starts,
  timesOf,
} from "./data.js";
import { counted, separated, spell, spellExactly } from "./format.js";
import { around, isOnPath, launchOf, originOf, sourceOf, worksOf } from "./relations.js";
import { state } from "./state.js";
import { filterFor } from "./view.js";

/**
 * @import { Group } from "./data.js"
 * @typedef {{text: string, event?: number, note?: string}} Line It leads to its event, if it has one.
 * @typedef {[term: string, lines: Line[]]} Fact
 * @typedef {{noun: string, name: string, own: Fact[], context: Fact[]}} Description
 */

const MOST_LINES = 200;
const NO_END = FLAGS.endedLater | FLAGS.unfinished;

/**
 * @param {string} term
 * @param {string[]} texts
 * @returns {Fact}
 */
const fact = (term, texts) => [term, texts.map((text) => ({ text }))];

/**
 * An event's length, with no claim to more than is known.
 * @param {number} event
 */
export function spellLength(event) {
  if (has(event, FLAGS.joined)) return `${spell(busyTimeOf(event))} in all`;
  if (has(event, FLAGS.instant)) return "an instant";
  if (has(event, FLAGS.endLost)) return "of unknown length";
  return `${has(event, FLAGS.beganEarlier | NO_END) ? "at least " : ""}${spell(lengthOf(event))}`;
}

/** @returns {Line} */
const lineFor = (/** @type {number} */ event) => ({ text: labelOf(event).name, event, note: spellLength(event) });

/**
 * @param {string} term
 * @param {Group} group
 * @param {string} [track]
 * @returns {Fact}
 */
const placeFact = (term, { title, note }, track) => [term, [{ text: track ? `${title}, ${track}` : title, note }]];

/** @param {number} event */
function caveatsOf(event) {
  const isOutside = ends[event] < data.start || starts[event] > data.end;
  const shown = data.isPart ? "the chosen time" : "the trace's time";
  const all = [
    has(event, FLAGS.beganEarlier) && "It began earlier, and is cut at its start.",
    has(event, FLAGS.endedLater) && "It went on, and is cut at its end.",
    has(event, FLAGS.unfinished) && "It had not ended when its process or the trace did.",
    has(event, FLAGS.endLost) && "Its end is missing from the trace.",
    isOutside && `It is outside ${shown}, and is here for work that was launched in it.`,
    !isOutside && starts[event] < data.start && `It begins ${spell(data.start - starts[event])} before ${shown}.`,
    !isOutside && ends[event] > data.end && `It ends ${spell(ends[event] - data.end)} after ${shown}.`,
  ];
  return all.filter((caveat) => caveat !== false);
}

/** @param {number} event */
function timeFacts(event) {
  if (has(event, FLAGS.instant | FLAGS.endLost)) return [fact("Start", [spellExactly(starts[event])])];
  const exact = lengthOf(event) < 1000 ? "" : ` (${separated(lengthOf(event))} ns)`;
  return [
    fact("Duration", [spellLength(event) + exact]),
    fact("Start", [spellExactly(starts[event])]),
    fact("End", has(event, NO_END) ? [] : [spellExactly(ends[event])]),
  ];
}

/**
 * The code that a thread was in during an event. Every list has the innermost first.
 * @param {number} event
 * @param {Group} thread
 * @returns {Fact[]}
 */
function codeFacts(event, thread) {
  const [ranges, calls, frames] = /** @type {const} */ (["ranges", "calls", "python"]).map((role) =>
    around(event, [role], thread).reverse(),
  );
  const innermost = (/** @type {string} */ colour) => ranges.filter((range) => labelOf(range).colour === colour);
  const [operators, modules] = [innermost("operator"), innermost("module")];
  const inputsOf = (/** @type {number} */ range) =>
    propertiesOf(range).find(([term]) => term === "Inputs")?.[1] ??
    labelOf(range).name.match(/, sizes = (\[.*?\]\])/)?.[1];
  const shaped = operators.find(inputsOf);
  const whose = shaped === undefined || shaped === operators[0] ? undefined : `of ${labelOf(shaped).brief}`;
  const stack = (/** @type {"pythonStacks" | "nativeStacks"} */ column) =>
    [event, ...calls].map((call) => stackOf(call, column)).find((found) => found.length) ?? [];
  return [
    ["Operator", operators.slice(0, 1).map(lineFor)],
    ["Inputs", shaped === undefined ? [] : [{ text: inputsOf(shaped) ?? "", note: whose }]],
    ["Module", modules.slice(0, 1).map(lineFor)],
    ["In calls", calls.map(lineFor)],
    ["In ranges", ranges.map(lineFor)],
    frames.length ? ["Python stack", frames.map(lineFor)] : fact("Python stack", stack("pythonStacks")),
    fact("Native stack", stack("nativeStacks")),
  ];
}

/**
 * @param {number} work
 * @returns {Fact[]}
 */
function launchFacts(work) {
  if (labelOf(work).colour === "pass") {
    const outer = around(work, ["work"]).filter((other) => laneOf(other).track === laneOf(work).track);
    return [["Inside", outer.reverse().map(lineFor)]];
  }
  const call = launchOf(work);
  if (call === undefined) {
    const why = has(work, FLAGS.launchLeftOut)
      ? "Its thread is not on this page."
      : "Not in the trace: it came before the recording began, was lost, or the driver began this work itself.";
    return [fact("Launch", [why])];
  }
  const [{ group }, lead] = [laneOf(call).track, starts[work] - starts[call]];
  const when = `at ${spellExactly(starts[call])}, ${spell(Math.abs(lead))} ${lead < 0 ? "later" : "earlier"}`;
  return [["Launch", [lineFor(call), { text: when }]], placeFact("By", group), ...codeFacts(call, group)];
}

/**
 * @param {number} event
 * @returns {Fact[]}
 */
function contextOf(event) {
  const [{ role, group }, origin] = [laneOf(event).track, originOf(event)];
  if (role === "work") return launchFacts(event);
  if (!origin) return [["Launched", worksOf(event).map(lineFor)], ...codeFacts(event, group)];
  const source = sourceOf(event);
  const sourceRole = source === undefined ? undefined : laneOf(source).track.role;
  // A range is listed with the others around it.
  const isItself = sourceRole === "work" || sourceRole === "calls";
  return [
    placeFact(role === "idle" ? "Waiting for" : "On", origin),
    [sourceRole === "work" ? "Work" : "Call", source === undefined || !isItself ? [] : [lineFor(source)]],
    ...codeFacts(source !== undefined && isItself ? source : event, origin),
  ];
}

/**
 * @param {number} segment
 * @returns {Description}
 */
function describeJoined(segment) {
  const { title, group } = laneOf(segment).track;
  const more = `Make a report with ${filterFor(timesOf(segment))}, or open the trace with cutrace view.`;
  const isFound = (/** @type {{label: number}} */ { label }) => Number(state.foundLabels[label] ?? false);
  const contents = contentsOf(segment).sort((one, other) => isFound(other) - isFound(one));
  const lines = contents.map(({ label, count }) => ({
    text: labels[label].name,
    note: `× ${separated(count)}`,
  }));
  return {
    noun: "joined",
    name: `${counted(countOf(segment), "event")} that the page has no room to show one by one`,
    own: [
      fact("Start between", [`${spellExactly(starts[segment])} and ${spellExactly(ends[segment])}`]),
      fact("Duration", [spellLength(segment)]),
      placeFact("Where", group, title),
      fact("To see each", [more]),
    ],
    context: [["Names", lines]],
  };
}

/**
 * @param {number} event
 * @returns {Description}
 */
function describeExact(event) {
  const [{ name, noun }, { title, role, group, isRecorded }] = [labelOf(event), laneOf(event).track];
  const own = [
    ...timeFacts(event),
    fact("Note", caveatsOf(event)),
    group.id === "run" ? fact("Row", [title]) : placeFact("Where", group, role === "work" ? title : undefined),
    ...propertiesOf(event).map(([term, value]) => fact(term, [value])),
    fact("Critical path", isRecorded && isOnPath(event) ? ["Some or all of its time is on it"] : []),
  ];
  return { noun, name, own, context: contextOf(event) };
}

/** @param {number} event */
export function describe(event) {
  const { own, context, ...head } = has(event, FLAGS.joined) ? describeJoined(event) : describeExact(event);
  /** @returns {Fact} */
  const shortened = (/** @type {Fact} */ [term, lines]) => {
    const more = lines.length > MOST_LINES ? [{ text: `and ${separated(lines.length - MOST_LINES)} more` }] : [];
    return [term, [...lines.slice(0, MOST_LINES), ...more]];
  };
  const tidied = (/** @type {Fact[]} */ facts) => facts.filter(([, lines]) => lines.length).map(shortened);
  return { ...head, own: tidied(own), context: tidied(context) };
}
