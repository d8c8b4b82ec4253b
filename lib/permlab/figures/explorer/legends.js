// What stands beside the solids: their titles, the colour scale, and the soft permutation that leads to the diamond.
const MOST_ORDERS_LISTED = 4;

function drawTitle(parent, title, frame, x, width, font) {
  const centred = { x, "text-anchor": "middle" }, when = frame.step === null ? "" : `step ${frame.step.toLocaleString("en")} · `;
  fittedText(parent, title, width, { ...font, size: 1.15 * font.size }, { ...centred, y: 1.2 * font.size, "font-weight": 600 });
  fittedText(parent, `${when}range ${frame.spread}`, width, font, { ...centred, y: 2.6 * font.size, fill: MUTED, class: "spread" });
}

function drawArrowLegend(parent, moved, width, bottom, font) {
  const text = `Each arrow moves the ${moved} toward another order. A steeper slope has a longer arrow.`;
  fittedText(parent, text, width, font, { x: width / 2, y: bottom - 0.35 * font.size, "text-anchor": "middle", fill: MUTED, class: "moves" });
}

// The colour of each answer. A page has this key beside the picture, but a slide has to carry it.
function drawAnswerKey(parent, { answers, colours }, left, width, height, font) {
  const entries = [...new Map(answers.map((answer, vertex) => [answer, colours[vertex]]))].sort();
  const line = Math.min(1.8 * font.size, height / entries.length), size = Math.min(font.size, line / 1.2);
  entries.forEach(([answer, fill], index) => {
    const y = height / 2 + line * (index + 0.5 - entries.length / 2);
    shape(parent, "circle", { cx: left + size, cy: y, r: size / 2, fill, stroke: INK });
    fittedText(parent, answer, width - 2 * size, { ...font, size }, { x: left + 2 * size, y: y + 0.33 * size, class: "answer" });
  });
}

function drawColourScale(parent, data, [low, high], left, top, height, font) {
  const steps = 48, width = font.size;
  for (let step = 0; step < steps; step++) {
    const fill = colourAt(data.colours, 1 - step / (steps - 1));
    shape(parent, "rect", { x: left + width, y: top + (height * step) / steps, width, height: height / steps + 0.7, fill });
  }
  // There are as many digits as it takes to tell the two ends apart.
  const digits = clamp(2 + Math.ceil(Math.log10(Math.max(Math.abs(low), Math.abs(high)) / (high - low)) || 0), 3, 7);
  const middle = { x: left + 1.8 * width, "text-anchor": "middle" };
  fittedText(parent, rounded(high, digits), 3.5 * width, font, { ...middle, y: top - 0.4 * width });
  fittedText(parent, rounded(low, digits), 3.5 * width, font, { ...middle, y: top + height + 1.1 * width });
  const upward = { "text-anchor": "middle", transform: `translate(${left + 3.1 * width} ${top + height / 2}) rotate(-90)` };
  fittedText(parent, data.label, height, font, upward);
}

// D = (1 − share) I + share T, for the target T of a direction: as a matrix, and as a mixture of orders.
function drawSoftPermutation(parent, data, chosen, direction, share, box, font) {
  const size = direction.matrix.length, line = 1.45 * font.size, { left, width } = box;
  const cell = Math.min(width, box.height - (MOST_ORDERS_LISTED + 3.5) * line) / size;
  fittedText(parent, "Soft permutation D, to ◆", width, font, { x: left, y: box.top + font.size, "font-weight": 600 });
  direction.matrix.forEach((row, i) => row.forEach((target, j) => {
    const entry = (1 - share) * (i === j) + share * target, [x, y] = [left + j * cell, box.top + line + i * cell];
    shape(parent, "rect", { x, y, width: cell - 2, height: cell - 2, fill: colourAt(["#F4F4F4", BLUE], entry) });
    const place = { x: x + cell / 2 - 1, y: y + cell / 2 + 0.25 * font.size, "text-anchor": "middle" };
    fittedText(parent, String(Number(entry.toFixed(2))), cell - 6, font, { ...place, class: "entry", fill: entry > 0.6 ? "white" : INK });
  }));

  const parts = mixtureOf(data, chosen, direction, share);
  let y = box.top + 2 * line + size * cell;
  fittedText(parent, "D as a mixture of orders", width, font, { x: left, y, "font-weight": 600 });
  for (const [name, weight] of parts.slice(0, MOST_ORDERS_LISTED)) {
    y += line;
    shape(parent, "rect", { x: left, y: y - font.size, width: weight * width, height: line - 2, fill: "#BBDCF0" });
    fittedText(parent, `${weight.toFixed(2)} × ${name}`, width - 6, font, { x: left + 3, y, class: "part" });
  }
  const others = parts.length - MOST_ORDERS_LISTED;
  if (others > 0) fittedText(parent, `and ${others} more`, width, font, { x: left + 3, y: y + line, fill: MUTED });
}

// The orders that D mixes, each with its weight, heaviest first.
function mixtureOf(data, chosen, direction, share) {
  const here = data.orders[chosen], weights = new Map([[data.names[chosen], 1 - share]]);
  direction.orders.forEach((order, index) => {
    const name = data.names[data.orders.findIndex((other) => other.every((element, i) => element === here[order[i]]))];
    weights.set(name, (weights.get(name) ?? 0) + share * direction.weights[index]);
  });
  return [...weights].filter(([, weight]) => weight > 1e-6).sort((a, b) => b[1] - a[1]);
}
