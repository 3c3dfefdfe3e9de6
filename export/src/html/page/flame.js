// Widens a box of a flame graph, and moves between the boxes by keyboard. The styles place them.

for (const flame of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".flame"))) {
  const boxes = [...flame.querySelectorAll("button")].map((button) => {
    const [row, left, width] = ["--row", "--left", "--width"].map((name) =>
      Number(button.style.getPropertyValue(name)),
    );
    return { button, row, left, width };
  });

  for (const { button, row, left, width } of boxes) {
    button.addEventListener("click", () => {
      flame.style.setProperty("--from", `${left}`);
      flame.style.setProperty("--span", `${width}`);
    });
    button.addEventListener("keydown", (event) => {
      const inRow = (/** @type {number} */ wanted) => boxes.filter((box) => box.row === wanted);
      /** @type {Record<string, () => (typeof boxes)[0] | undefined>} */
      const moves = {
        ArrowUp: () => inRow(row - 1).findLast((box) => box.left <= left),
        ArrowDown: () => inRow(row + 1).find((box) => box.left >= left && box.left < left + width),
        ArrowLeft: () => inRow(row).findLast((box) => box.left < left),
        ArrowRight: () => inRow(row).find((box) => box.left > left),
      };
      if (!(event.key in moves)) return;
      event.preventDefault();
      moves[event.key]()?.button.focus();
    });
  }
}
