// Shows what each holder had at the moment that the pointer or the keyboard chooses.

for (const card of document.querySelectorAll(".memory")) {
  const slider = card.querySelector("input");
  const [cursor, peak, moment] = [".cursor", ".peak", ".moment"].map(
    (selector) => /** @type {HTMLElement} */ (card.querySelector(selector)),
  );
  if (!slider) continue;
  /** @type {string[][]} For each column: its time, the total, and each holder's bytes. */
  const readings = JSON.parse(card.querySelector("script")?.textContent ?? "[]");
  const labels = [moment, ...card.querySelectorAll(".legend small")];
  const atPeak = labels.map((label) => label.textContent);
  const columnAt = (/** @type {number} */ share) =>
    Math.min(Math.max(Math.floor(share * readings.length), 0), readings.length - 1);

  const showColumn = () => {
    const [time, total, ...held] = readings[slider.valueAsNumber];
    for (const [at, text] of [`Held at ${time}, ${total} in all:`, ...held].entries()) labels[at].textContent = text;
    slider.ariaValueText = `${total} at ${time}`;
    cursor.style.left = `${(100 * (slider.valueAsNumber + 0.5)) / readings.length}%`;
    cursor.hidden = false;
  };
  const showPeak = () => {
    for (const [at, text] of atPeak.entries()) labels[at].textContent = text;
    slider.valueAsNumber = columnAt(Number.parseFloat(peak.style.left) / 100);
    cursor.hidden = true;
  };
  slider.addEventListener("input", showColumn);
  slider.addEventListener("pointermove", (event) => {
    slider.valueAsNumber = columnAt(event.offsetX / slider.clientWidth);
    showColumn();
  });
  // A finger leaves whenever it is lifted, which is when its owner wants to read.
  slider.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && showPeak());
  slider.addEventListener("blur", showPeak);
  showPeak();
  slider.hidden = false;
}
