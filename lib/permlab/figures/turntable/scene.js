// Draws one model at one rotation: the points with their arrows, and the sphere of orientations.
const NOT_FINITE = "#C5CAD1", SPHERE_LEVELS = 96;

// `matrix` takes the points as they were given to the parts right, up and toward the viewer.
const seenBy = (matrix, point) => matrix.map((row) => dot(row, point));
const onScreen = (area, scale, [right, up]) => [area.x + scale * right, area.y - scale * up];

// The arrows that the model returned at the rotation `index`, as the viewer sees them. One that is not finite is null.
function returnedArrows(panel, index) {
  const flat = panel.arrows.returned[index];
  return panel.arrows.given.map((_, row) => flat.slice(2 * row, 2 * row + 2)).map((parts) => (parts.includes(null) ? null : parts));
}

// The points fill `area`, and their arrows may reach as far as `bounds`.
function drawCloud(parent, data, panel, index, area, bounds) {
  const matrix = data.rotations[index], scale = Math.max(Math.min(area.width, area.height) / 2 / 1.15, 1);
  const place = (point) => onScreen(area, scale, point);
  const points = data.points.map((point) => seenBy(matrix, point));
  const parts = points.map((point, atom) => ({ depth: point[2], draw: () => drawPoint(parent, data, atom, place(point), point[2], scale) }));
  for (const ends of data.bonds ?? []) {
    const [from, to] = ends.map((atom) => points[atom]), line = { d: `M${place(from)}L${place(to)}`, stroke: "#8A919C", "stroke-width": scale / 14 };
    parts.push({ depth: Math.min(from[2], to[2]) - 1e-6, draw: () => shape(parent, "path", line) });
  }
  for (const part of parts.sort((a, b) => a.depth - b.depth)) part.draw();
  if (!panel.arrows) return;

  const starts = data.anchors.map((anchor) => seenBy(matrix, anchor)), width = clamp(scale / 38, 2, 4) * (starts.length > 20 ? 0.6 : 1);
  const arrows = (kind, vectors, thickness, colour) => vectors.forEach((vector, row) => {
    if (!vector) return;
    const from = place(starts[row]), to = place(plus(starts[row].slice(0, 2), vector));
    const group = shape(parent, "g", { class: kind, "data-vector": vector.slice(0, 2) });
    arrow(group, from, inside(bounds, from, to), thickness, false, colour);
  });
  arrows("expected", panel.arrows.given.map((vector) => (vector.includes(null) ? null : seenBy(matrix, vector))), 1.9 * width, "white");
  arrows("returned", returnedArrows(panel, index), 0.8 * width, data.arrowColour);
}

// The end of an arrow, or the place at which it leaves the area.
function inside(area, from, to) {
  const way = minus(to, from), centre = [area.x, area.y], half = [area.width / 2, area.height / 2];
  const shares = way.map((part, axis) => (part ? (centre[axis] + Math.sign(part) * half[axis] - from[axis]) / part : 1));
  return plus(from, way, clamp(Math.min(...shares), 0, 1));
}

// An atom has the size and the colour of its element. Any other point is darker and larger the nearer it is.
function drawPoint(parent, data, index, [cx, cy], depth, scale) {
  const atom = data.atoms?.[index], size = clamp(scale / 2 / Math.sqrt(data.points.length), 1.5, 9);
  const r = (atom ? scale * atom.radius : size) * (1 + 0.15 * depth);
  const fill = atom?.colour ?? colourAt(["#BBDCF0", "#003F63"], (depth + 1) / 2);
  shape(parent, "circle", { class: "point", cx, cy, r, fill, stroke: INK, "stroke-width": atom ? 1.2 : 0.4 });
}

// Each cell has the colour of one computed rotation. The sphere turns with the points, so the chosen cell faces the viewer.
function drawSphere(parent, data, panel, index, area, font) {
  const radius = Math.max(Math.min(area.width, area.height) / 2 - 3, 1), isRing = data.tilts.length === 1;
  const corners = data.corners.map((row) => row.map((corner) => seenBy(data.rotations[index], corner)));
  const cornersOf = (cell) => {
    const [row, column] = [Math.floor(cell / data.turns.length), cell % data.turns.length];
    return [corners[row][column], corners[row][column + 1], corners[row + 1][column + 1], corners[row + 1][column]];
  };
  // A corner on the far side is moved to the rim.
  const outline = (cell) => polygon(cornersOf(cell).map((corner) => onScreen(area, radius, corner[2] < 0 ? unit(corner.slice(0, 2)) : corner)));
  const isSeen = (cell) => isRing || cornersOf(cell).some((corner) => corner[2] > 1e-6);
  const [low, high] = data.range, paths = new Map();
  panel.values.forEach((value, cell) => {
    if (!isSeen(cell)) return;
    const shown = panel.isFlat ? panel.values[0] : value;  // rounding must not cross from one level to the next
    const share = high > low ? Math.round((SPHERE_LEVELS * (shown - low)) / (high - low)) / SPHERE_LEVELS : 0.5;
    const colour = value === null ? NOT_FINITE : colourAt(data.colours, share);
    paths.set(colour, (paths.get(colour) ?? "") + outline(cell));
  });
  for (const [fill, d] of paths) shape(parent, "path", { class: "face", d, fill });
  shape(parent, "path", { d: [...paths.values()].join(""), fill: "none", stroke: "white", "stroke-opacity": 0.3, "stroke-width": 0.6 });

  if (data.given !== null && mean(cornersOf(data.given))[2] >= 0) {
    const place = onScreen(area, radius, mean(cornersOf(data.given))), labels = new Labels(parent, area, font);
    shape(parent, "path", { d: outline(data.given), fill: "none", stroke: "white", "stroke-width": 1.5 });
    labels.keepFree(onScreen(area, radius, mean(cornersOf(index))), radius / 8);
    labels.add("as given", place, [0, 1], [radius / 7, radius / 3], { kind: "given" });
  }
  for (const [stroke, width] of [[INK, 5], ["white", 2.5]]) {
    shape(parent, "path", { d: outline(index), fill: "none", stroke, "stroke-width": width, "stroke-linejoin": "round" });
  }
}
