() => {
  const SLACK = 1.5, faults = [], lines = [];
  const isShown = (element) => element.checkVisibility({ opacityProperty: true, visibilityProperty: true })
    && !element.closest('[data-collapsed="true"], [aria-hidden="true"], title, style, script, option, #js-plotly-tester');
  const clippers = (element) => {
    const found = [];
    for (let each = element; each && each.dataset?.testid !== "stMain"; each = each.parentElement) {
      if (getComputedStyle(each).overflowX !== "visible" && each.getBoundingClientRect().width > 1) found.push(each);
    }
    return found;
  };

  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, text = node.data.replaceAll("\u200b", "").trim(), element = node.parentElement;
    if (!text || !isShown(element) || element.getBoundingClientRect().width <= 1) continue;
    const range = document.createRange();
    range.selectNodeContents(node);
    for (const box of range.getClientRects()) {
      if (box.top >= innerHeight || box.width < 1) continue;
      // A line's box is taller than its letters, by about a fifth at the top and at the bottom.
      const [across, up] = element.closest('[transform*="rotate(-90"]') ? [box.width / 5, 0] : [0, box.height / 5];
      const ink = { text, owner: element.closest("text") ?? element, left: box.left + across, right: box.right - across, top: box.top + up, bottom: box.bottom - up };
      const sticksOut = (frame) => ink.left < frame.left - SLACK || ink.right > frame.right + SLACK || ink.top < frame.top - SLACK || ink.bottom > frame.bottom + SLACK;
      const frames = clippers(element).filter((each) => !each.contains(document.querySelector('[data-testid="stMain"]')));
      if (ink.left < 0 || ink.right > innerWidth || frames.some((each) => sticksOut(each.getBoundingClientRect()))) faults.push(`"${text}" is cut off`);
      lines.push(ink);
    }
  }
  for (const field of document.querySelectorAll("input:is([type=text], [role=combobox])")) {
    if (isShown(field) && field.scrollWidth > field.clientWidth + SLACK) faults.push(`"${field.value}" is cut off`);
  }
  lines.forEach((a, index) => lines.slice(0, index).forEach((b) => {
    const [wide, tall] = [Math.min(a.right, b.right) - Math.max(a.left, b.left), Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top)];
    if (a.owner !== b.owner && wide > SLACK && tall > SLACK) faults.push(`"${a.text}" lies on "${b.text}"`);
  }));
  return faults;
}
