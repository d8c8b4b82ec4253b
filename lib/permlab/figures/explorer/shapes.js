// Vectors, colours and SVG shapes for the interactive pictures. Each data.py joins the scripts of its picture into one.
const INK = "#222831", MUTED = "#555b66", BLUE = "#0072B2";

const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const plus = (a, b, times = 1) => a.map((value, i) => value + times * b[i]);
const minus = (a, b) => plus(a, b, -1);
const scaled = (a, factor) => a.map((value) => value * factor);
const unit = (a) => scaled(a, 1 / (Math.hypot(...a) || 1));
const mean = (points) => scaled(points.reduce((sum, point) => plus(sum, point)), 1 / points.length);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

// A number with so many significant digits, and with a real minus sign.
const rounded = (value, digits) => String(Number(value.toPrecision(digits))).replace(/^-/, "−");

// The colour at `share`, from 0 to 1, of a scale that is given as evenly spaced "#rrggbb" colours.
function colourAt(scale, share) {
  const place = clamp(share, 0, 1) * (scale.length - 1), below = Math.min(Math.floor(place), scale.length - 2);
  const [from, to] = scale.slice(below, below + 2).map((hex) => hex.match(/\w\w/g).map((part) => parseInt(part, 16)));
  return `rgb(${plus(from, minus(to, from), place - below).map(Math.round)})`;
}

// Appends an SVG element. Text is always set as text, so a user's names are never read as markup.
function shape(parent, tag, attributes = {}, text = "") {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (tag === "text") element.setAttribute("text-rendering", TEXT_RENDERING);
  if (text) element.textContent = text;
  return element;
}

const polygon = (points) => `M${points.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}z`;

// An arrow with a dark outline. In white, it can be seen on every colour.
function arrow(parent, from, to, width, dashed = false, colour = "white") {
  const along = unit(minus(to, from)), across = [-along[1], along[0]];
  const head = Math.min(3.2 * width, 0.6 * Math.hypot(...minus(to, from))), neck = plus(to, along, -head);
  const shaft = { d: `M${from}L${neck}`, "stroke-dasharray": dashed ? `${2 * width} ${width}` : "none" };
  const tip = polygon([to, plus(neck, across, head / 2), plus(neck, across, -head / 2)]);
  shape(parent, "path", { ...shaft, stroke: INK, "stroke-width": 1.5 * width });
  shape(parent, "path", { d: tip, fill: colour, stroke: INK, "stroke-width": width / 4 });
  shape(parent, "path", { ...shaft, stroke: colour, "stroke-width": width });
}

// JupyterLab takes the arrow keys for moving between cells, unless the very control that has the focus asks to keep them.
const keepKeys = (element) => element.addEventListener("focusin", ({ target }) => target.setAttribute("data-lm-suppress-shortcuts", "true"));

// With this rendering, the width of a text is proportional to its size. So it still fits when a slide magnifies it.
const TEXT_RENDERING = "geometricPrecision";
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { textRendering: TEXT_RENDERING });

function textWidth(text, font, weight = 400) {
  ruler.font = `${weight} ${font.size}px ${font.family}`;
  return ruler.measureText(text).width;
}

// A line of text whose type shrinks, if it must, to fit a width.
function fittedText(parent, text, width, font, attributes) {
  const size = font.size * Math.min(1, width / textWidth(text, font, attributes["font-weight"]));
  return shape(parent, "text", { "font-size": size, fill: INK, ...attributes }, text);
}
