// Paper cannot be clicked, so what is folded is opened for printing.

addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details")].filter((details) => !details.open);
  for (const details of folded) details.open = true;
  const fold = () => {
    for (const details of folded) details.open = false;
  };
  addEventListener("afterprint", fold, { once: true });
});
