// Follows links into the timeline, and keeps the reader's choices in the address, to survive a reload or be sent on.
//
// A link is `#at=START,END`, perhaps with `;rows=ID,ID`. An address that is kept has `view` too, and whatever else is set.

import { eventCount, groups } from "./data.js";
import { canvas, element } from "./dom.js";
import { eventFor } from "./relations.js";
import { raise, rowOf, scrollToBand, unfoldTo } from "./rows.js";
import { select } from "./selection.js";
import { change, state, watch } from "./state.js";
import { goTo, show } from "./view.js";

/** @import { Times } from "./data.js" */

/** Browsers refuse to change the address much more often than this, in milliseconds. */
const SAVE_INTERVAL = 350;

/** @type {ReturnType<typeof setTimeout> | undefined} */
let saveTimer;
let isUnsaved = false;

function spellState() {
  const pair = (/** @type {Times} */ { start, end }) => `${Math.round(start)},${Math.round(end)}`;
  // `encodeURIComponent` would throw for half of a surrogate pair.
  const query = `${new URLSearchParams({ "": state.query })}`.slice(1);
  const fields = {
    view: pair(state.view),
    at: state.marked && pair(state.marked),
    rows: state.raised.join(),
    fold: [...state.toggled].join(),
    event: state.selected?.toString(),
    find: query,
    path: state.showsPath && "1",
  };
  const set = Object.entries(fields).filter(([, value]) => value);
  return `#${set.map(([key, value]) => `${key}=${value}`).join(";")}`;
}

/**
 * @param {string} hash
 * @param {string} [kept] What the history's entry holds besides.
 */
function replaceAddress(hash, kept) {
  try {
    // A bare hash would be resolved against the address of the page around a frame.
    history.replaceState(kept ?? null, "", location.href.split("#")[0] + hash);
  } catch {
    // A sandboxed frame may not change its address. The timeline works without that.
  }
}

function saveSoon() {
  isUnsaved = true;
  if (saveTimer !== undefined) return;
  const save = () => {
    saveTimer = isUnsaved ? setTimeout(save, SAVE_INTERVAL) : undefined;
    if (isUnsaved) replaceAddress(spellState());
    isUnsaved = false;
  };
  saveTimer = setTimeout(save);
}

/** @param {string} hash */
function parseAddress(hash) {
  const fields = new URLSearchParams(hash.slice(1).replaceAll(";", "&"));
  const list = (/** @type {string} */ key) => fields.get(key)?.split(",") ?? [];
  const times = (/** @type {string} */ key) => {
    const [start, end] = list(key).map(Number);
    return Number.isFinite(start) && Number.isFinite(end) && start <= end ? { start, end } : undefined;
  };
  const event = Number(fields.get("event") ?? -1);
  return {
    view: times("view"),
    marked: times("at"),
    raised: list("rows"),
    toggled: new Set(list("fold")),
    selected: Number.isInteger(event) && event >= 0 && event < eventCount ? event : undefined,
    query: fields.get("find") ?? "",
    showsPath: fields.has("path"),
  };
}

/**
 * @param {Times} marked
 * @param {string[]} ids
 */
function followLink(marked, ids) {
  const together = groups.filter((group) => ids.includes(group.id));
  const event = eventFor(marked, [...groups.filter((group) => group.id === "run"), ...together]);
  // What is dimmed could be the very thing that the link is about.
  change({ marked, query: "", showsPath: false });
  goTo(marked);
  select(event);
  raise(together);
  if (event !== undefined) {
    unfoldTo(event);
    scrollToBand(rowOf(event));
  }
}

/**
 * Returns whether the address is the timeline's.
 * @param {string} hash
 */
function follow(hash) {
  const { view, selected, ...rest } = parseAddress(hash);
  if (view) {
    change(rest);
    show(view.start, view.end - view.start);
    select(selected);
    if (selected !== undefined) scrollToBand(rowOf(selected));
  } else if (rest.marked) {
    followLink(rest.marked, rest.raised);
  }
  return Boolean(view ?? rest.marked);
}

function enterTimeline() {
  canvas.focus({ preventScroll: true });
  element("timeline").scrollIntoView();
}

addEventListener("hashchange", ({ newURL }) => {
  // A save may have changed the address again since.
  const { hash } = newURL ? new URL(newURL) : location;
  if (!follow(hash)) {
    // The address now names another section, so the history's entry keeps the timeline's state for a reload.
    isUnsaved = false;
    replaceAddress(hash, spellState());
  } else if (hash.startsWith("#at=")) {
    enterTimeline();
  }
});

const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
if (!follow(location.hash)) follow(history.state ?? "");
else if (arrival?.type !== "reload") enterTimeline();
watch(["view", "marked", "selected", "raised", "toggled", "query", "showsPath"], saveSoon);
element("timeline").setAttribute("aria-busy", "false");
