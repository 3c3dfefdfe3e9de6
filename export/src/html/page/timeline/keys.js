// What each key does. A button does what the key in its `data-key` does.

import { laneOf, timesOf } from "./data.js";
import { canvas, element } from "./dom.js";
import { copyPanel } from "./panel.js";
import { hasPath } from "./relations.js";
import { isFolded, rowOf, scrollToBand, setFolded, unfoldTo } from "./rows.js";
import { focusSearch, goToHit } from "./search.js";
import { focusTime, goBack, goToCounterpart, moveAcross, moveAlong, select, showBoth } from "./selection.js";
import { change, state, watch } from "./state.js";
import { goTo, pan, showAll, zoom } from "./view.js";

/** Opens whatever squeezes the selected event, or else folds its group. */
function toggleFold() {
  if (state.selected === undefined) return;
  const { group } = laneOf(state.selected).track;
  if (isFolded(group) || rowOf(state.selected).isSqueezed) unfoldTo(state.selected);
  else setFolded([group], true);
  scrollToBand(rowOf(state.selected));
}

/** @type {Record<string, () => unknown>} */
const KEYS = {
  "+": () => zoom(0.5, focusTime()),
  "=": () => zoom(0.5, focusTime()),
  "-": () => zoom(2, focusTime()),
  0: showAll,
  ArrowLeft: () => pan(-0.2),
  ArrowRight: () => pan(0.2),
  ArrowUp: () => moveAcross(-1),
  ArrowDown: () => moveAcross(1),
  ",": () => moveAlong(-1),
  ".": () => moveAlong(1),
  Enter: () => state.selected !== undefined && goTo(timesOf(state.selected)),
  Escape: () => (state.selected === undefined ? change({ marked: undefined, query: "" }) : select(undefined)),
  Backspace: goBack,
  l: goToCounterpart,
  b: showBoth,
  f: toggleFold,
  c: copyPanel,
  p: () => change({ showsPath: hasPath && !state.showsPath }),
  "/": focusSearch,
  n: () => goToHit(1),
  N: () => goToHit(-1),
};

canvas.addEventListener("keydown", (event) => {
  if (!Object.hasOwn(KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
element("timeline").addEventListener("click", ({ target }) => {
  if (target instanceof HTMLButtonElement && target.dataset.key) KEYS[target.dataset.key]();
});
element("only-path").hidden = !hasPath;
watch(["showsPath"], () => element("only-path").setAttribute("aria-pressed", `${state.showsPath}`));
