// Keeps the picture on the screen up to date. The canvas is only as high as the window on the tracks.

import { groups } from "./data.js";
import { canvas, element, scroller } from "./dom.js";
import { AXIS, boxOf, easelFor, paintAxis, paintTracks } from "./paint.js";
import { partnerOf } from "./relations.js";
import { layout } from "./rows.js";
import { state, watch } from "./state.js";
import { screenScale } from "./view.js";

const axis = /** @type {HTMLCanvasElement} */ (element("axis"));
let isDrawPending = false;

/**
 * @param {HTMLElement} outline
 * @param {number | undefined} event
 */
function placeOutline(outline, event) {
  const box = event === undefined ? undefined : boxOf(event, screenScale());
  outline.hidden = !box;
  for (const [side, pixels] of Object.entries(box ?? {})) outline.style.setProperty(side, `${pixels}px`);
}

function placeOutlines() {
  placeOutline(element("selected"), state.selected);
  placeOutline(element("partner"), state.selected === undefined ? undefined : partnerOf(state.selected));
}

function draw() {
  isDrawPending = false;
  const [scale, height] = [screenScale(), Math.min(scroller.clientHeight, Math.ceil(layout.height))];
  element("tracks").style.setProperty("--gutter", `${scale.left}px`);
  axis.style.width = `${scale.width}px`;
  canvas.style.height = `${height}px`;
  paintAxis(easelFor(axis, scale, AXIS, devicePixelRatio));
  const easel = easelFor(canvas, scale, height, devicePixelRatio);
  const top = Math.max(0, Math.min(scroller.scrollTop, Math.ceil(layout.height) - height));
  easel.pen.translate(0, -top);
  paintTracks(easel, { top, height });
  placeOutlines();
}

function redraw() {
  if (!isDrawPending) requestAnimationFrame(draw);
  isDrawPending = true;
}

watch(["view", "selected", "raised", "toggled"], placeOutlines);
watch(["view", "marked", "selected", "raised", "toggled", "found", "showsPath"], redraw);
scroller.addEventListener("scroll", redraw);
new ResizeObserver(redraw).observe(scroller);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
element("loading").hidden = true;
element("no-events").hidden = groups.length > 0;
draw();
