// The mouse, the trackpad and fingers: click, hover, drag, wheel and pinch.

import { countOf, ends, labelOf, laneOf, starts } from "./data.js";
import { spellLength } from "./describe.js";
import { canvas, element, make, scroller } from "./dom.js";
import { counted } from "./format.js";
import { layout, unfoldTo } from "./rows.js";
import { nearest, select } from "./selection.js";
import { watch } from "./state.js";
import { pan, screenScale, show, span, zoom } from "./view.js";

/** @typedef {{clientX: number, clientY: number}} Point */

/** A pointer that moves by no more pixels than this has clicked. */
const CLICK_SLACK = 4;
/** Fingers that are closer count as this far apart, or a slight move would zoom wildly. */
const NARROWEST_PINCH = 24;

const tooltip = element("tooltip");
/** @type {Map<number, Point>} The pointers that are down. */
const pressed = new Map();
/** @type {Point | undefined} Where the only pointer went down, as long as it may still be a click. */
let clickStart;
let gestureScale = 1;

const xOfPoint = (/** @type {Point} */ point) => point.clientX - canvas.getBoundingClientRect().left;
const timeOfPoint = (/** @type {Point} */ point) => screenScale().timeAt(xOfPoint(point));

/** @param {PointerEvent} point */
function eventUnder(point) {
  const [x, y] = [xOfPoint(point), point.clientY - element("tracks").getBoundingClientRect().top];
  const [{ xOf, left }, reach] = [screenScale(), point.pointerType === "touch" ? 12 : 3];
  const row = layout.rows.find(({ top, height }) => y >= top && y < top + height);
  if (!row || x < left) return undefined;
  const event = nearest(row.lane, timeOfPoint(point));
  return xOf(starts[event]) - reach <= x && x <= xOf(ends[event]) + reach ? event : undefined;
}

/** @param {PointerEvent} point */
function hover(point) {
  const event = eventUnder(point);
  tooltip.hidden = event === undefined;
  canvas.style.cursor = event === undefined ? "" : "pointer";
  if (event === undefined) return;
  const what = laneOf(event).isJoined ? `${counted(countOf(event), "event")}, joined` : labelOf(event).brief;
  tooltip.replaceChildren(make("b", {}, spellLength(event)), " ", what);
  const left = Math.max(
    0,
    Math.min(point.clientX + 12, document.documentElement.clientWidth - tooltip.offsetWidth - 8),
  );
  Object.assign(tooltip.style, { left: `${left}px`, top: `${point.clientY + 18}px` });
}

function hideTooltip() {
  tooltip.hidden = true;
}

/** The middle of the pointers that are down, and how far apart they are. */
function grip() {
  const [one, other = one] = pressed.values();
  return {
    clientX: (one.clientX + other.clientX) / 2,
    clientY: (one.clientY + other.clientY) / 2,
    spread: Math.max(NARROWEST_PINCH, Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY)),
  };
}

/**
 * Keeps the time that was under the pointers under them.
 * @param {PointerEvent} point
 */
function drag(point) {
  const before = grip();
  pressed.set(point.pointerId, point);
  const [after, { left, width }] = [grip(), screenScale()];
  const length = (span() * before.spread) / after.spread;
  show(timeOfPoint(before) - ((xOfPoint(after) - left) / (width - left)) * length, length);
  // The browser itself scrolls for a finger.
  if (point.pointerType === "mouse") scroller.scrollTop += before.clientY - after.clientY;
}

canvas.addEventListener("pointerdown", (point) => {
  if (point.button !== 0) return;
  pressed.set(point.pointerId, point);
  clickStart = pressed.size === 1 ? point : undefined;
  canvas.setPointerCapture(point.pointerId);
});
canvas.addEventListener("pointermove", (point) => {
  if (!pressed.has(point.pointerId)) return hover(point);
  const moved = clickStart && Math.hypot(point.clientX - clickStart.clientX, point.clientY - clickStart.clientY);
  if (moved !== undefined && moved <= CLICK_SLACK) return;
  clickStart = undefined;
  drag(point);
});
canvas.addEventListener("pointerup", (point) => {
  if (!pressed.delete(point.pointerId) || !clickStart) return;
  const event = eventUnder(point);
  // A click on nothing is as often a miss, so it keeps the selection.
  if (event === undefined) return;
  select(event);
  unfoldTo(event);
});
canvas.addEventListener("pointercancel", (point) => pressed.delete(point.pointerId));
canvas.addEventListener("pointerleave", hideTooltip);
canvas.addEventListener("dblclick", (point) => zoom(0.25, timeOfPoint(point)));
// Two fingers that also move up or down would otherwise become a scroll, and end the pinch.
canvas.addEventListener(
  "touchmove",
  (touch) => touch.touches.length > 1 && touch.cancelable && touch.preventDefault(),
  {
    passive: false,
  },
);

// A pinch on a trackpad comes as the wheel with Ctrl, in many small steps.
scroller.addEventListener(
  "wheel",
  (wheel) => {
    const isZoom = wheel.ctrlKey || wheel.metaKey;
    const sideways = wheel.shiftKey ? wheel.deltaX || wheel.deltaY : wheel.deltaX;
    if (!isZoom && !wheel.shiftKey && Math.abs(wheel.deltaX) <= Math.abs(wheel.deltaY)) return;
    wheel.preventDefault();
    if (isZoom) zoom(Math.exp(Math.max(-0.4, Math.min(0.4, wheel.deltaY / 100))), timeOfPoint(wheel));
    else pan(sideways / scroller.clientWidth);
  },
  { passive: false },
);

// Safari has events of its own for it, which it also sends for fingers on a screen.
for (const type of ["gesturestart", "gesturechange"]) {
  scroller.addEventListener(type, (event) => {
    const gesture = /** @type {Event & Point & {scale: number}} */ (event);
    gesture.preventDefault();
    if (type === "gesturechange" && !pressed.size) zoom(gestureScale / gesture.scale, timeOfPoint(gesture));
    gestureScale = gesture.scale;
  });
}

watch(["view", "toggled"], hideTooltip);
addEventListener("scroll", hideTooltip, { capture: true });
