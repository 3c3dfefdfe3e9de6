// Paints the axis and the lanes, for the screen and for paper.

import { busyTimeOf, countOf, data, ends, FLAGS, firstFrom, has, labelOf, laneOf, lengthOf, starts } from "./data.js";
import { canvas } from "./dom.js";
import { counted, spell } from "./format.js";
import { eventsOnPath, launchOf, sourceOf, worksOf } from "./relations.js";
import { layout, rowOf } from "./rows.js";
import { state } from "./state.js";
import { span } from "./view.js";

/**
 * @import { Band, Row } from "./rows.js"
 * @import { Scale } from "./view.js"
 * @typedef {{pen: CanvasRenderingContext2D, scale: Scale, colour: (name: string) => string}} Easel
 */

export const AXIS = 22;
export const FONT = "11px system-ui, sans-serif";
/** Narrower events share a pixel's bar, which is as high as they fill that pixel. */
const NARROW = 1.5;
const DIMMED = 0.16;
const MOST_ARROWS = 40;

/**
 * Clears a canvas and gives it a size.
 * @param {HTMLCanvasElement} target
 * @param {Scale} scale
 * @param {number} height
 * @param {number} density Its pixels for each of the page's.
 * @param {Record<string, string>} [fixed] Colours that are not the theme's.
 * @returns {Easel}
 */
export function easelFor(target, scale, height, density, fixed = {}) {
  [target.width, target.height] = [Math.round(scale.width * density), Math.round(height * density)];
  const pen = /** @type {CanvasRenderingContext2D} */ (target.getContext("2d"));
  pen.scale(density, density);
  Object.assign(pen, { font: FONT, textBaseline: "middle" });
  const [styles, known] = [getComputedStyle(canvas), { ...fixed }];
  return { pen, scale, colour: (name) => (known[name] ??= styles.getPropertyValue(`--${name}`)) };
}

/** @param {Scale} scale */
function ticksOf({ left, width }) {
  const rough = Math.max(1, (span() * 96) / Math.max(1, width - left));
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((times) => times * power >= rough) ?? 10);
  const first = Math.ceil(state.view.start / step);
  const times = Array.from({ length: Math.floor(state.view.end / step) - first + 1 }, (_, at) => (first + at) * step);
  return { step, times };
}

/** @param {Easel} easel */
export function paintAxis({ pen, scale, colour }) {
  const { step, times } = ticksOf(scale);
  pen.fillStyle = colour("faint");
  for (const time of times) {
    const [x, text] = [Math.round(scale.xOf(time)), time ? spell(time, step) : "0"];
    const wide = pen.measureText(text).width;
    pen.fillRect(x, AXIS - 5, 1, 5);
    pen.fillText(text, Math.min(x - wide / 2, scale.width - wide), AXIS / 2 - 2);
  }
}

/**
 * The longest start of a text that fits.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} room
 */
export function fitted(pen, text, room) {
  let kept = text.slice(0, room / 3);
  let wide = pen.measureText(kept).width;
  if (kept === text && wide <= room) return text;
  while (kept && wide > room) {
    kept = kept.slice(0, Math.min(kept.length - 1, (kept.length * room) / wide));
    wide = pen.measureText(`${kept}…`).width;
  }
  return kept.length < 3 ? "" : `${kept}…`;
}

/**
 * The text on an event's bar. Of a step's name, the number says most.
 * @param {CanvasRenderingContext2D} pen
 * @param {number} event
 * @param {number} room
 */
function captionOf(pen, event, room) {
  const [{ isJoined, track }, { brief }] = [laneOf(event), labelOf(event)];
  if (!isJoined && track.role !== "steps") return fitted(pen, brief, room);
  const choices = isJoined ? [counted(countOf(event), "event")] : [brief, brief.replace(/.* /, "")];
  return choices.find((text) => pen.measureText(text).width <= room) ?? "";
}

/** @param {number} event */
function isDimmed(event) {
  if (event === state.selected) return false;
  return state.found ? !state.found.has(event) : state.showsPath && !eventsOnPath().has(event);
}

const fillOf = (/** @type {number} */ event) =>
  has(event, FLAGS.joined) ? Math.min(1, busyTimeOf(event) / Math.max(1, lengthOf(event))) : 1;

/**
 * A strip is too low for heights to be seen, so it has a paler colour where it is less full.
 * @param {Easel} easel
 * @param {Row} row
 * @param {{event: number, x: number, wide: number, fill: number}} bar
 */
function paintBar({ pen, colour }, { top, height, isSqueezed }, { event, x, wide, fill }) {
  const isFaint = isDimmed(event);
  const least = !isFaint && (state.found || has(event, FLAGS.instant)) ? 0.6 : 0.12;
  const [shown, full] = [Math.max(least, Math.min(1, fill)), height >= 3.5 ? height - 1 : height];
  const tall = isSqueezed ? full : shown * full;
  pen.globalAlpha = (isFaint ? DIMMED : 1) * (isSqueezed ? Math.sqrt(shown) : 1);
  pen.fillStyle = colour(labelOf(event).colour);
  pen.fillRect(x, top + full - tall, wide, tall);
  pen.globalAlpha = 1;
}

/**
 * Marks the ends at which an event goes on beyond the chosen time, or beyond what is known of it.
 * @param {Easel} easel
 * @param {Row} row
 * @param {number} event
 */
function paintCuts({ pen, scale, colour }, { top, height }, event) {
  const arrowhead = (/** @type {number} */ time, /** @type {number} */ inwards) => {
    const [x, y] = [scale.xOf(time), top + height / 2 - 0.5];
    pen.fillStyle = colour("ink");
    pen.beginPath();
    pen.moveTo(x, y);
    pen.lineTo(x + 5 * inwards, y - 4);
    pen.lineTo(x + 5 * inwards, y + 4);
    pen.fill();
  };
  if (has(event, FLAGS.beganEarlier)) arrowhead(starts[event], 1);
  if (has(event, FLAGS.endedLater | FLAGS.unfinished)) arrowhead(ends[event], -1);
  if (starts[event] < data.start && ends[event] > data.start) arrowhead(data.start, 1);
  if (starts[event] < data.end && ends[event] > data.end) arrowhead(data.end, -1);
}

/**
 * @param {Easel} easel
 * @param {Row} row
 * @param {{event: number, x: number, wide: number}} bar
 */
function paintWide(easel, row, { event, x, wide }) {
  const [{ pen, colour }, fill] = [easel, fillOf(event)];
  paintBar(easel, row, { event, x, wide: wide > 3 ? wide - 0.75 : wide, fill });
  if (row.isSqueezed) return;
  if (wide > 6) paintCuts(easel, row, event);
  if (wide < 22) return;
  const inset = starts[event] < data.start || has(event, FLAGS.beganEarlier) ? 8 : 4;
  pen.fillStyle = colour(isDimmed(event) || fill < 0.75 ? "faint" : "ink");
  pen.fillText(captionOf(pen, event, wide - inset - 2), x + inset, row.top + row.height / 2);
}

/**
 * @param {Easel} easel
 * @param {Row} row
 */
function paintRow(easel, row) {
  const [{ xOf, left, width }, { lane }] = [easel.scale, row];
  // For each pixel: how full it is, and its narrow event with the best claim to its colour.
  const [fills, claims] = [new Float32Array(width + 2), new Float32Array(width + 2)];
  const owners = new Int32Array(width + 2).fill(-1);
  const wideBars = [];
  for (let event = firstFrom(lane, state.view.start); event < lane.past && starts[event] <= state.view.end; event++) {
    const x = Math.max(left, xOf(starts[event]));
    const right = Math.min(width, xOf(ends[event]));
    const first = Math.floor(x);
    const last = Math.floor(right);
    const fill = fillOf(event);
    if (right - x >= NARROW) {
      wideBars.push({ event, x, wide: right - x });
      fills[first] += (first + 1 - x) * fill;
      fills[last] += (right - last) * fill;
      continue;
    }
    for (let pixel = first; pixel <= last; pixel++) {
      const covered = (Math.min(right, pixel + 1) - Math.max(x, pixel)) * fill;
      const claim = covered + (isDimmed(event) ? 1 : 3);
      fills[pixel] += covered;
      if (claim <= claims[pixel]) continue;
      claims[pixel] = claim;
      owners[pixel] = event;
    }
  }
  for (const [x, event] of owners.entries()) {
    if (event >= 0) paintBar(easel, row, { event, x, wide: 1, fill: fills[x] });
  }
  for (const bar of wideBars) paintWide(easel, row, bar);
}

/**
 * Where an event is drawn, if it is in the view's time.
 * @param {number} event
 * @param {Scale} scale
 */
export function boxOf(event, scale) {
  if (ends[event] < state.view.start || starts[event] > state.view.end) return undefined;
  const [left, { top, height }] = [Math.max(scale.left, scale.xOf(starts[event])), rowOf(event)];
  const width = Math.max(1, Math.min(scale.width, scale.xOf(ends[event])) - left);
  return { left, top, width, height: Math.max(1, height - 1) };
}

/**
 * Each pair of a cause and its effect that the selected event is one of.
 * @param {number} event
 */
function arrowsOf(event) {
  const cause = launchOf(event) ?? sourceOf(event);
  return cause === undefined ? worksOf(event).map((work) => [event, work]) : [[cause, event]];
}

/**
 * @param {Easel} easel
 * @param {number[]} pair
 */
function paintArrow({ pen, scale }, [cause, effect]) {
  const middle = (/** @type {Band} */ { top, height }) => top + height / 2;
  // A canvas draws nothing of a line whose end is very far away.
  const near = (/** @type {number} */ time) => Math.max(-4 * scale.width, Math.min(5 * scale.width, scale.xOf(time)));
  const [x0, y0] = [near(Math.max(starts[cause], Math.min(ends[cause], starts[effect]))), middle(rowOf(cause))];
  const [x1, y1] = [near(starts[effect]), middle(rowOf(effect))];
  const angle = Math.atan2(y1 - y0, x1 - x0);
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.lineTo(x1, y1);
  pen.stroke();
  pen.beginPath();
  pen.arc(x0, y0, 2.5, 0, 2 * Math.PI);
  pen.moveTo(x1, y1);
  for (const side of [-0.4, 0.4]) pen.lineTo(x1 - 8 * Math.cos(angle + side), y1 - 8 * Math.sin(angle + side));
  pen.fill();
}

/**
 * Paints the part of the timeline in this band. The pen must already be moved to it.
 * @param {Easel} easel
 * @param {Band} band
 */
export function paintTracks(easel, { top, height }) {
  const { pen, scale, colour } = easel;
  const within = (/** @type {number} */ time) => Math.max(scale.left - 2, Math.min(scale.width + 2, scale.xOf(time)));
  const shade = (/** @type {number} */ start, /** @type {number} */ end, /** @type {string} */ name, alpha = 1) => {
    Object.assign(pen, { fillStyle: colour(name), globalAlpha: alpha });
    pen.fillRect(within(start), top, within(end) - within(start), height);
    pen.globalAlpha = 1;
  };
  pen.save();
  pen.beginPath();
  pen.rect(scale.left, top, scale.width, height);
  pen.clip();
  pen.fillStyle = colour("tint");
  for (const time of ticksOf(scale).times) pen.fillRect(Math.round(scale.xOf(time)), top, 1, height);
  if (state.marked) shade(state.marked.start, state.marked.end, "link", 0.08);
  for (const row of layout.rows) {
    if (row.top + row.height > top && row.top < top + height) paintRow(easel, row);
  }
  shade(-Infinity, data.start, "faint", 0.22);
  shade(data.end, Infinity, "faint", 0.22);
  pen.fillStyle = colour("link");
  for (const time of state.marked ? [state.marked.start, state.marked.end] : [])
    pen.fillRect(within(time), top, 1, height);
  Object.assign(pen, { strokeStyle: colour("text"), fillStyle: colour("text"), lineWidth: 1.25 });
  for (const pair of state.selected === undefined ? [] : arrowsOf(state.selected).slice(0, MOST_ARROWS)) {
    paintArrow(easel, pair);
  }
  pen.restore();
}
