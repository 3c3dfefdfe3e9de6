// Paints the view for paper, where nothing scrolls: in strips that each have the axis, and between which a page may break.

import { element, make } from "./dom.js";
import { AXIS, boxOf, easelFor, FONT, fitted, paintAxis, paintTracks } from "./paint.js";
import { layout, ROW } from "./rows.js";
import { state } from "./state.js";
import { scaleFor } from "./view.js";

/** @import { Band } from "./rows.js" */

const [PAPER_WIDTH, STRIP_HEIGHT, MOST_STRIPS, PAPER_DENSITY] = [900, 400, 12, 2.5];
const PAPER_COLOURS = { text: "#1b1f27", faint: "#5b6472", tint: "#eef1f5", link: "#1f5fd0" };

/** Each strip ends before a group if it can, and else before a row. */
function cutIntoStrips() {
  const groupTops = layout.titles.filter(({ note }) => note !== undefined).map(({ top }) => top);
  const rowTops = layout.rows.map(({ top }) => top);
  /** @type {Band[]} */
  const strips = [];
  for (let top = 0; top < layout.height && strips.length < MOST_STRIPS; ) {
    const fits = (/** @type {number} */ end) => end > top && end <= top + STRIP_HEIGHT;
    const end = [...groupTops, layout.height].findLast(fits) ?? rowTops.findLast(fits) ?? top + STRIP_HEIGHT;
    strips.push({ top, height: end - top });
    top = end;
  }
  return strips;
}

/** @param {Band} band */
function paintStrip(band) {
  const strip = make("canvas");
  const easel = easelFor(strip, scaleFor(PAPER_WIDTH), AXIS + band.height, PAPER_DENSITY, PAPER_COLOURS);
  const { pen, scale, colour } = easel;
  paintAxis(easel);
  pen.translate(0, AXIS - band.top);
  paintTracks(easel, band);
  const box = state.selected === undefined ? undefined : boxOf(state.selected, scale);
  pen.strokeStyle = colour("text");
  if (box && box.top >= band.top) pen.strokeRect(box.left, box.top, box.width, box.height);
  for (const { top, height, text, note } of layout.titles) {
    if (top < band.top || top >= band.top + band.height) continue;
    const isGroup = note !== undefined;
    Object.assign(pen, { font: isGroup ? `600 ${FONT}` : FONT, fillStyle: colour(isGroup ? "text" : "faint") });
    const line = isGroup ? fitted(pen, `${text}, ${note}`, scale.width) : fitted(pen, text, scale.left - 12);
    pen.fillText(line, isGroup ? 0 : 8, top + height / 2);
  }
  return strip;
}

function paintPaper() {
  const strips = cutIntoStrips();
  const last = strips.at(-1);
  const isCut = last !== undefined && last.top + last.height < layout.height - ROW;
  const remark = isCut ? [make("p", { className: "remark" }, "The rows below these are not printed.")] : [];
  element("paper").replaceChildren(...strips.map(paintStrip), ...remark);
}

addEventListener("beforeprint", paintPaper);
matchMedia("print").addEventListener("change", ({ matches }) => matches && paintPaper());
