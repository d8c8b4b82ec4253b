// Keeps a figure that starts on the first screen from running off its lower edge. It is put in front of a figure's script.
const LEAST_SHARE = 0.5;  // a figure that would have to shrink further keeps its height, and the page scrolls

// Gives `element` the height `wanted`, or less, but never less than `least`.
function fitHeight(element, wanted, least = 0) {
  const page = element.closest('[data-testid="stMain"]');
  element.fit = () => {
    const room = Math.floor(innerHeight - element.getBoundingClientRect().top - (page?.scrollTop ?? 0) - 8);
    element.style.height = `${room >= LEAST_SHARE * wanted ? Math.min(Math.max(room, least), wanted) : wanted}px`;
  };
  element.fit();
  if (!page) return;
  // What stands above a figure may be drawn after it, or may change. The page need not change its size when that happens.
  element.fitting ??= new ResizeObserver(() => requestAnimationFrame(() => {
    if (!element.isConnected) element.fitting.disconnect();
    else element.fit();
  }));
  for (const watched of [page, page.querySelector('[data-testid="stMainBlockContainer"]'), ...partsBefore(element, page)]) {
    element.fitting.observe(watched);
  }
}

// The parts of `page` that come before `element`, at every level of its layout.
function* partsBefore(element, page) {
  for (let part = element; part !== page; part = part.parentElement) {
    for (let before = part.previousElementSibling; before; before = before.previousElementSibling) yield before;
  }
}
