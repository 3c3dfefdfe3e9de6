// Shows the whole name and the figures of a chart's mark under the chart, and copies names.

const MARKS = "[data-figures], .chart a";

for (const readout of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".card > .readout"))) {
  const [card, name, figures] = [readout.parentElement, readout.querySelector("code"), readout.querySelector("output")];
  const marks = /** @type {(HTMLElement | SVGElement)[]} */ ([...(card?.querySelectorAll(MARKS) ?? [])]);
  if (!figures || marks.length === 0) continue;
  let chosen = marks.find((mark) => mark.matches(".marked")) ?? marks[0];

  const show = (/** @type {HTMLElement | SVGElement} */ mark) => {
    if (name) name.textContent = mark.dataset.name ?? mark.textContent;
    figures.value = mark.dataset.figures ?? mark.getAttribute("title") ?? "";
  };
  const choose = (/** @type {HTMLElement | SVGElement} */ mark) => {
    chosen.classList.remove("chosen");
    chosen = mark;
    chosen.classList.add("chosen");
    show(chosen);
  };
  for (const mark of marks) {
    mark.addEventListener("focus", () => choose(mark));
    // Safari does not give the focus to what is clicked.
    mark.addEventListener("click", () => choose(mark));
    mark.addEventListener("pointermove", () => show(mark));
    // The pointer crosses other marks on its way to the name that it is to copy.
    mark.addEventListener("pointerleave", () => show(chosen));
  }
  choose(chosen);
  readout.hidden = false;
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement && target.matches(".copy"))) return;
  const name = target.parentElement?.querySelector("code");
  if (!name) return;
  getSelection()?.selectAllChildren(name);
  // A sandboxed frame may not use `navigator.clipboard`, but it may copy what is selected.
  target.dataset.outcome = document.execCommand("copy") ? "Copied" : "Selected";
  target.addEventListener("blur", () => delete target.dataset.outcome, { once: true });
});
