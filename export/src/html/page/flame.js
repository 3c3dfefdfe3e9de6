// Widens a box of a flame graph, and moves between the boxes by keyboard. The styles place them.

for (const flame of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".flame"))) {
  const boxes = [...flame.querySelectorAll("button")].map((button) => {
    const [row, left, width] = ["--row", "--left", "--width"].map((name) =>
      Number(button.style.getPropertyValue(name)),
    );
    return { button, row, left, right: left + width };
  });
  /** @typedef {(typeof boxes)[0]} Box */
  const overlap = (/** @type {Box} */ one, /** @type {Box} */ other) =>
    one.left < other.right && other.left < one.right;
  // The one box at which Tab stops.
  let stop = boxes[0];

  const widen = (/** @type {Box} */ wide) => {
    flame.style.setProperty("--from", `${wide.left}`);
    flame.style.setProperty("--span", `${wide.right - wide.left}`);
    for (const box of boxes) box.button.hidden = !overlap(box, wide);
  };

  /**
   * @param {Box} from
   * @param {string} key
   */
  const neighbour = (from, key) => {
    const inRow = (/** @type {number} */ row) => boxes.filter((box) => box.row === row && !box.button.hidden);
    if (key === "ArrowUp") return inRow(from.row - 1).find((box) => overlap(box, from));
    if (key === "ArrowLeft") return inRow(from.row).findLast((box) => box.left < from.left);
    if (key === "ArrowRight") return inRow(from.row).find((box) => box.left > from.left);
    const under = inRow(from.row + 1).filter((box) => overlap(box, from));
    return under.sort((one, other) => other.right - other.left - (one.right - one.left))[0];
  };

  for (const box of boxes) {
    box.button.addEventListener("focus", () => {
      stop.button.tabIndex = -1;
      stop = box;
      stop.button.tabIndex = 0;
    });
    box.button.addEventListener("click", () => {
      box.button.focus();
      widen(box);
    });
    box.button.addEventListener("keydown", (event) => {
      if (event.key === "Escape") widen(boxes[0]);
      if (!event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
      event.preventDefault();
      neighbour(box, event.key)?.button.focus();
    });
  }
}
