// Makes the marks of a chart one stop for Tab, among which the arrow keys move. `data-arrows` selects the marks.

for (const chart of /** @type {NodeListOf<HTMLElement | SVGElement>} */ (document.querySelectorAll("[data-arrows]"))) {
  const marks = /** @type {(HTMLElement | SVGElement)[]} */ ([...chart.querySelectorAll(chart.dataset.arrows ?? "")]);
  let current = Math.max(
    0,
    marks.findIndex((mark) => mark.matches(".marked")),
  );

  for (const [at, mark] of marks.entries()) {
    mark.tabIndex = at === current ? 0 : -1;
    mark.addEventListener("focus", () => {
      marks[current].tabIndex = -1;
      mark.tabIndex = 0;
      current = at;
    });
  }
  chart.addEventListener("keydown", (event) => {
    if (!(event instanceof KeyboardEvent) || event.altKey || event.ctrlKey || event.metaKey) return;
    /** @type {Record<string, number>} */
    const moves = {
      ArrowLeft: current - 1,
      ArrowUp: current - 1,
      ArrowRight: current + 1,
      ArrowDown: current + 1,
      PageUp: current - 10,
      PageDown: current + 10,
      Home: 0,
      End: marks.length - 1,
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    marks[Math.min(Math.max(moves[event.key], 0), marks.length - 1)].focus();
  });
}
