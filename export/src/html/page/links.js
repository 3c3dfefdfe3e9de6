// Follows the links within the page. In a frame made with `srcdoc`, as in a notebook, the browser would resolve them
// against the address of the page around it, and load that into the frame.

document.addEventListener("click", (event) => {
  const hash = event.target instanceof Element && event.target.closest('a[href^="#"]')?.getAttribute("href");
  if (!hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // The address does not change when a link is followed a second time.
  if (location.hash === hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = hash;
  const section = document.getElementById(hash.slice(1));
  if (!section) return;
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
});
