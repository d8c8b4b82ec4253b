// A plane on which two point sets and the directions of a key can be dragged. A handle follows the pointer at once,
// and Python catches up with the matching and the numbers.
const SVG = "http://www.w3.org/2000/svg";
const HEIGHT = 440;  // pixels
const REPORT_EVERY = 200, FRAME_TIME = 140;  // milliseconds
const LONGEST = 0.96, SHORTEST = 0.06;  // the lengths at which a column of the key can be held, as shares of the reach

export default function ({ data, parentElement, setTriggerValue }) {
  const board = parentElement.querySelector(".permlab-board");
  board.report = setTriggerValue;
  board.data = data;
  board.dataset.name = data.name;
  if (data.column !== board.linkedColumn) board.column = board.linkedColumn = data.column;  // a click may be on its way
  if (!board.svg) build(board);
  fitHeight(board, Math.round(HEIGHT * data.zoom));
  offerSaving(board, data, (format) => pictureOf(board.svg, format, SLIDE.height * SLIDE.scale, SLIDE.height * SLIDE.scale));
  if (data.film && data.film.id !== board.played) play(board, data.film);
  else if (!board.playing) {
    if (!board.held) board.state = structuredClone(data.state);
    else if (board.held.kind === "key") board.state = { ...structuredClone(data.state), key: board.state.key };  // the sets may follow the key
    draw(board, board.state);
  }
}

function build(board) {
  board.svg = board.appendChild(document.createElementNS(SVG, "svg"));
  board.svg.style.cssText = "width: 100%; height: 100%; touch-action: none; user-select: none";
  const tell = (done) => {
    board.toldAt = performance.now();
    board.report("event", { ...structuredClone(board.state), held: board.held.kind, column: board.column, done });
  };
  board.svg.addEventListener("pointerdown", (event) => {
    const { kind, index } = event.target.dataset;
    if (!kind || board.playing) return;
    const zoom = kind === "key" ? zoomOf(board.state.key[index], board.data.reach) : 1;
    board.held = { kind, index: Number(index), zoom };
    board.svg.setPointerCapture(event.pointerId);
    if (kind === "key") board.column = Number(index);
    draw(board, board.state);
  });
  board.svg.addEventListener("pointermove", (event) => {
    if (!board.held) return;
    const place = new DOMPoint(event.clientX, event.clientY).matrixTransform(board.svg.getScreenCTM().inverse());
    const snap = (value) => Math.round(Math.max(-96, Math.min(96, value)) * board.data.reach) / 100 / board.held.zoom;
    board.state[board.held.kind][board.held.index] = [snap(place.x), snap(-place.y)];
    board.held.moved = true;
    draw(board, board.state);
    // A move that comes too soon is reported later, since the pointer may come to rest with it.
    clearTimeout(board.later);
    const wait = REPORT_EVERY - (performance.now() - (board.toldAt ?? 0));
    if (wait <= 0) tell(false);
    else board.later = setTimeout(() => board.held?.moved && tell(false), wait);
  });
  board.svg.addEventListener("lostpointercapture", () => {
    if (board.held?.moved) tell(true);
    else if (board.held?.kind === "key") {
      const detail = { target: `click-${board.dataset.name}`, value: board.column };
      window.dispatchEvent(new CustomEvent("permlab-click", { detail }));  // events.js reports it
    }
    board.held = null;
  });
}

// The factor by which a column is drawn longer or shorter than it is, so that its handle is on the board.
function zoomOf(column, reach) {
  const share = Math.max(...column.map(Math.abs)) / reach;
  if (share > LONGEST) return 0.9 / share;
  return share > 0 && share < SHORTEST ? 0.25 / share : 1;
}

function play(board, film) {
  board.played = film.id;
  board.playing = true;
  const started = performance.now();
  const between = (from, to, share) => from.map((point, i) => point.map((value, k) => value + share * (to[i][k] - value)));
  const step = () => {
    const time = (performance.now() - started) / FRAME_TIME, index = Math.floor(time);
    if (index >= film.frames.length - 1 || board.played !== film.id) {
      board.playing = false;
      board.state = structuredClone(board.data.state);
      return draw(board, board.state);
    }
    const [now, next] = film.frames.slice(index, index + 2);
    const state = { key: board.data.state.key, x: between(now.x, next.x, time - index), y: between(now.y, next.y, time - index) };
    draw(board, state, `Searching: ratio ${now.ratio.toPrecision(3)}`);
    requestAnimationFrame(step);
  };
  step();
}

function draw(board, state, caption) {
  const { reach, colours, matching } = board.data, shapes = [];
  const at = ([x, y]) => [(100 * x) / reach, (-100 * y) / reach];
  const add = (tag, attributes, text) => {
    const shape = document.createElementNS(SVG, tag);
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    if (text) shape.textContent = text;
    shapes.push(shape);
  };
  const line = (from, to, stroke, width, more = {}) => {
    const [[x1, y1], [x2, y2]] = [at(from), at(to)];
    add("line", { x1, y1, x2, y2, stroke, "stroke-width": width, ...more });
  };
  const handle = (kind, index, point, fill, label) => {
    const [x, y] = at(point), grip = { fill, cursor: "grab", "data-kind": kind, "data-index": index };
    if (kind === "x") add("circle", { cx: x, cy: y, r: 4.6, ...grip });
    else if (kind === "y") add("path", { d: `M${x} ${y - 5.2}l5.2 5.2l-5.2 5.2l-5.2-5.2z`, ...grip });
    else add("rect", { x: x - 3.6, y: y - 3.6, width: 7.2, height: 7.2, rx: 1.2, ...grip });
    if (label) add("text", { x, y: y + 2, fill: "white", "font-size": 6, "text-anchor": "middle", "pointer-events": "none" }, label);
  };

  board.svg.setAttribute("viewBox", "-100 -100 200 200");
  add("rect", { x: -100, y: -100, width: 200, height: 200, rx: 3, fill: "#fafbfc", stroke: colours.faint });
  const chosen = Math.min(board.column ?? state.key.length - 1, state.key.length - 1);
  const isHeld = (index) => board.held?.kind === "key" && board.held.index === index;
  const zooms = state.key.map((column, index) => (isHeld(index) ? board.held.zoom : zoomOf(column, reach)));
  const columns = state.key.map((column, index) => column.map((value) => value * zooms[index]));
  columns.forEach((column, index) => {
    const length = Math.hypot(...column) || 1, unit = column.map((value) => value / length);
    const edge = reach / (Math.max(...unit.map(Math.abs)) || 1), along = (t) => unit.map((value) => t * value);
    line(along(-edge), along(edge), index === chosen ? colours.key : colours.faint, index === chosen ? 0.6 : 0.9);
    line([0, 0], column, colours.key, 1.2, zooms[index] === 1 ? {} : { "stroke-dasharray": "5 2" });
    for (const kind of index === chosen ? ["x", "y"] : []) {
      for (const point of state[kind]) {
        const foot = along(point[0] * unit[0] + point[1] * unit[1]), [cx, cy] = at(foot);
        line(point, foot, colours[kind], 0.5, { opacity: 0.55 });
        add("circle", { cx, cy, r: kind === "x" ? 2.2 : 1.3, fill: colours[kind] });
      }
    }
  });
  const dotted = { "stroke-dasharray": "2 2" };
  state.x.forEach((point, i) => line(point, state.y[caption ? i : matching[i]], colours.ink, 0.7, dotted));
  for (const point of state.x.filter(([a, b]) => state.y.some(([c, d]) => a === c && b === d))) {
    const [cx, cy] = at(point);
    add("circle", { cx, cy, r: 7.4, fill: "none", stroke: colours.ink, "stroke-width": 0.6, class: "shared" });
  }
  columns.forEach((column, index) => handle("key", index, column, colours.key, String(index + 1)));
  for (const kind of ["x", "y"]) state[kind].forEach((point, index) => handle(kind, index, point, colours[kind]));
  if (caption) add("text", { x: -95, y: -88, "font-size": 8, fill: colours.ink }, caption);
  const rescaled = zooms.flatMap((zoom, index) => (zoom === 1 ? [] : [index + 1]));
  if (rescaled.length) {
    const note = `Not to scale: ${rescaled.length > 1 ? "columns" : "column"} ${rescaled.join(", ")}`;
    add("text", { x: -95, y: 95, "font-size": 6.5, fill: colours.key, "pointer-events": "none" }, note);
  }
  board.svg.replaceChildren(...shapes);
}
