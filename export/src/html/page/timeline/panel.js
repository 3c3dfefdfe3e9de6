// The panel under the tracks, which shows the selected event as text.

import { labelOf, laneOf } from "./data.js";
import { describe, spellLength } from "./describe.js";
import { canvas, element, make, scroller } from "./dom.js";
import { capitalised } from "./format.js";
import { launchOf } from "./relations.js";
import { cameFrom, counterpart, jumpTo } from "./selection.js";
import { state, watch } from "./state.js";

/** @import { Fact, Line } from "./describe.js" */

/** A longer list waits for a click. */
const FIRST_LINES = 4;

/** @param {Line} line */
function makeLine({ text, event, note }) {
  const tail = note ? [" ", make("small", {}, note)] : [];
  if (event === undefined) return make("dd", {}, text, ...tail);
  // The text of a button could not be selected.
  const link = make("a", { href: "#timeline", draggable: false }, text);
  link.addEventListener("click", (click) => {
    click.preventDefault();
    click.stopPropagation();
    jumpTo(event);
    scroller.scrollIntoView({ block: "nearest" });
  });
  return make("dd", {}, link, ...tail);
}

/** @param {Fact} fact */
function makeFact([term, lines]) {
  const count = lines.length > FIRST_LINES + 1 ? FIRST_LINES : lines.length;
  const made = make("div", {}, make("dt", {}, term), ...lines.slice(0, count).map(makeLine));
  if (count === lines.length) return made;
  const more = make("button", { type: "button", className: "more-lines" }, `and ${lines.length - count} more`);
  more.addEventListener("click", () => {
    more.parentElement?.replaceWith(...lines.slice(count).map(makeLine));
    made.tabIndex = -1;
    made.focus({ preventScroll: true });
  });
  made.append(make("dd", {}, more));
  return made;
}

/**
 * @param {number} event
 * @param {number} other
 */
function wayTo(event, other) {
  if (other === cameFrom()) return `Back to the ${labelOf(other).noun}`;
  if (other === launchOf(event)) return "Go to the launch";
  return `Go to the ${labelOf(other).noun}`;
}

/** @param {number} event */
function fillPanel(event) {
  const [{ noun, name, own, context }, other] = [describe(event), counterpart()];
  element("panel-colour").style.background = `var(--${labelOf(event).colour})`;
  element("panel-noun").textContent = capitalised(noun);
  element("panel-name").textContent = name;
  element("panel-own").replaceChildren(...own.map(makeFact));
  element("panel-context").replaceChildren(...context.map(makeFact));
  element("copy").textContent = "Copy";
  element("counterpart").textContent = other === undefined ? "" : wayTo(event, other);
  for (const id of ["counterpart", "both"]) element(id).hidden = other === undefined;
  element("back").hidden = cameFrom() === undefined || cameFrom() === other;
  const { title, group } = laneOf(event).track;
  element("selection").textContent =
    `${labelOf(event).brief}, ${noun}, ${spellLength(event)}, ${title} of ${group.title}`;
}

function updatePanel() {
  const [panel, focused] = [element("panel"), document.activeElement];
  const hadFocus = panel.contains(focused);
  panel.hidden = state.selected === undefined;
  if (state.selected === undefined) element("selection").textContent = "";
  else fillPanel(state.selected);
  if (hadFocus && !focused?.getClientRects().length) canvas.focus({ preventScroll: true });
}

/** @param {number} event */
function textOf(event) {
  const { noun, name, own, context } = describe(event);
  const spellLine = (/** @type {Line} */ { text, note }) => (note ? `${text} (${note})` : text);
  const facts = [...own, ...context].map(
    ([term, lines]) => `${term}:${lines.length > 1 ? "\n  " : " "}${lines.map(spellLine).join("\n  ")}`,
  );
  return [`${capitalised(noun)}: ${name}`, ...facts, ""].join("\n");
}

export async function copyPanel() {
  if (state.selected === undefined) return;
  try {
    await navigator.clipboard.writeText(textOf(state.selected));
    element("copy").textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    getSelection()?.selectAllChildren(element("panel-text"));
    element("copy").textContent = "Selected: now copy it";
  }
}

watch(["selected", "foundLabels"], updatePanel);
