// Draws one permutohedron in a parallel projection: its faces, its vertices, and the tangents at the chosen vertex.
const COLOUR_LEVELS = 96;  // triangles of one level are drawn as one path
const LONGEST_TANGENT = 1.3, LONGEST_GRADIENT = 0.32;  // an edge has the length 1.41
const SHORTEST_TANGENT = 2.6;  // in radii of a vertex's disc, so that an arrow with no slope still shows its head

// The directions right, up and toward the viewer. A camera is [azimuth, elevation] in degrees.
function axesOf(camera) {
  if (!camera) return [[1, 0, 0], [0, 1, 0], [0, 0, 1]];
  const [azimuth, elevation] = camera.map((degrees) => (degrees * Math.PI) / 180), { sin, cos } = Math;
  return [
    [-sin(azimuth), cos(azimuth), 0],
    [-sin(elevation) * cos(azimuth), -sin(elevation) * sin(azimuth), cos(elevation)],
    [cos(elevation) * cos(azimuth), cos(elevation) * sin(azimuth), sin(elevation)],
  ];
}

// The camera stands a little to one side of the vertex, since the tangent toward the centre would otherwise be a dot.
function cameraFacing([x, y, z]) {
  const [azimuth, elevation] = [Math.atan2(y, x), Math.atan2(z, Math.hypot(x, y))].map((angle) => (angle * 180) / Math.PI);
  return [azimuth + 16, elevation - Math.sign(elevation) * 14].map(Math.round);
}

class Solid {
  // `look` holds what the solids of one picture share: the camera, the font, and the scales of colours and arrows.
  constructor(parent, data, frame, area, look) {
    Object.assign(this, { parent, data, frame, area, look, axes: axesOf(look.camera) });
    const radius = Math.min(area.width / 2 - 1.6 * look.font.size, area.height / 2 - Math.max(16, look.font.size * (look.camera ? 0.7 : 2)));
    this.scale = Math.max(radius, 1) / Math.hypot(...data.vertices[0]);
    this.disc = clamp(radius / 15, 5, 14);
    this.centres = data.faces.map((face) => mean(face.map((vertex) => data.vertices[vertex])));
    this.isFront = this.centres.map((centre) => !look.camera || dot(centre, this.axes[2]) > 0);
    const seen = new Set(data.faces.filter((_, face) => this.isFront[face]).flat());
    this.visible = [...seen].sort((a, b) => dot(minus(data.vertices[b], data.vertices[a]), this.axes[2]));  // nearest first
  }

  onScreen(point) {
    return [this.area.x + this.scale * dot(point, this.axes[0]), this.area.y - this.scale * dot(point, this.axes[1])];
  }

  // The direction on the screen, with the length 1, of a vector in space. One that points at the viewer is drawn upward.
  heading(vector) {
    const seen = [dot(vector, this.axes[0]), -dot(vector, this.axes[1])];
    return Math.hypot(...seen) > 1e-6 * Math.hypot(...vector) ? unit(seen) : [0, -1];
  }

  // Whether a point of the surface is on a face that the viewer sees.
  isSeen(point) {
    if (!this.look.camera) return true;
    const heights = this.centres.map((centre) => dot(point, centre) / dot(centre, centre));
    return this.isFront[heights.indexOf(Math.max(...heights))];
  }

  share(output) {
    const [low, high] = this.look.range;
    return high > low ? (output - low) / (high - low) : 0.5;
  }

  // `growth` is the least `tangentGrowth` of all solids of the picture. No label is put under the `walker`, a point in space.
  draw(chosen, growth, walker) {
    const { data, parent, frame } = this;
    this.paint(frame.triangles ? this.blendedPatches() : this.vertexPatches());
    const outlines = data.faces.filter((_, face) => this.isFront[face]).map((face) => polygon(face.map((vertex) => this.onScreen(data.vertices[vertex]))));
    shape(parent, "path", { d: outlines.join(""), fill: "none", stroke: INK, "stroke-width": 1.5, "stroke-linejoin": "round" });
    frame.field?.places.forEach((place, index) => {
      const vector = frame.field.vectors[index], from = this.onScreen(place);
      const length = (this.scale * LONGEST_GRADIENT * Math.hypot(...vector)) / this.look.largestGradient;
      if (this.isSeen(place)) arrow(parent, from, plus(from, this.heading(vector), length), 1.6);
    });
    const steepestFirst = this.tangents(chosen).sort((a, b) => b.steepness - a.steepness);  // Their labels get the best places.
    const tangents = steepestFirst.map((tangent) => this.drawTangent(tangent, growth));
    for (const vertex of [...this.visible].reverse()) this.drawVertex(vertex, vertex === chosen);
    this.drawLabels(chosen, tangents, walker);
  }

  // Each part of a face has the colour of its nearest vertex, so an invariant model is one flat colour.
  vertexPatches() {
    const { faces, vertices } = this.data;
    return faces.flatMap((face, index) => (!this.isFront[index] ? [] : face.map((vertex, place) => {
      const [before, after] = [-1, 1].map((step) => mean([vertices[vertex], vertices[face.at((place + step) % face.length)]]));
      return { corners: [vertices[vertex], before, this.centres[index], after], colour: this.frame.faceColours?.[vertex] ?? this.vertexColour(vertex) };
    })));
  }

  blendedPatches() {
    const { points, triangles } = this.data;
    const patches = triangles.map((triangle, index) => ({ corners: triangle.map((point) => points[point]), colour: this.colour(this.frame.triangles[index]) }));
    return patches.filter(({ corners }) => this.isSeen(mean(corners)));
  }

  colour(output) {
    return colourAt(this.data.colours, Math.round(this.share(output) * COLOUR_LEVELS) / COLOUR_LEVELS);
  }

  vertexColour(vertex) {
    return this.frame.colours?.[vertex] ?? this.colour(this.frame.outputs[vertex]);
  }

  paint(patches) {
    const paths = new Map();
    for (const { corners, colour } of patches) {
      paths.set(colour, (paths.get(colour) ?? "") + polygon(corners.map((corner) => this.onScreen(corner))));
    }
    for (const [colour, d] of paths) shape(this.parent, "path", { class: "face", d, fill: colour, stroke: colour, "stroke-linejoin": "round" });
  }

  // The tangents at a vertex, if it can be seen. The `steepness` of each runs from 0 to 1.
  tangents(chosen) {
    if (!this.frame.slopes || !this.visible.includes(chosen)) return [];
    const start = this.data.vertices[chosen];
    return this.frame.slopes[chosen].map((slope, index) => {
      const { name, ends } = this.data.directions[index], steepness = Math.abs(slope) / this.look.steepest;
      const isInside = Boolean(this.look.camera) && !this.isOnAFace(mean([start, ends[chosen]]));
      return { name, slope, steepness, isInside, from: this.onScreen(start), heading: this.heading(minus(ends[chosen], start)) };
    });
  }

  // The most pixels by which the steepest arrow may be longer than a flat one, if no arrow is to leave the panel.
  tangentGrowth(chosen) {
    const { x, y, width, height } = this.area, shortest = SHORTEST_TANGENT * this.disc;
    const limits = this.tangents(chosen).flatMap(({ from, heading, steepness }) => [[x, width], [y, height]].map(([middle, size], axis) => {
      const toEdge = (size / 2 + Math.sign(heading[axis]) * (middle - from[axis])) / Math.abs(heading[axis]);
      return Math.max(toEdge - shortest, this.disc) / steepness;
    }));
    return Math.min(Math.max(this.scale * LONGEST_TANGENT * (this.look.camera ? 1 : 0.8) - shortest, this.disc), ...limits);
  }

  // An arrow takes only its heading from the solid. Its length is measured on the screen, so that a steeper slope has a
  // longer arrow from every camera. One that runs through the inside is dashed.
  drawTangent({ name, slope, steepness, isInside, from, heading }, growth) {
    const to = plus(from, heading, SHORTEST_TANGENT * this.disc + growth * steepness);
    arrow(shape(this.parent, "g", { class: "tangent-arrow", "data-slope": slope }), from, to, clamp(this.disc / 2.6, 3, 5), isInside);
    const amount = steepness < 1e-3 ? "≈ 0" : (slope > 0 ? "+" : "") + rounded(slope, 2);
    return { text: `${name.replace("swap ", "")}: ${amount}`, from, to };
  }

  isOnAFace(point) {
    return this.centres.some((centre) => dot(point, centre) / dot(centre, centre) > 0.999);
  }

  drawVertex(vertex, isChosen) {
    const [cx, cy] = this.onScreen(this.data.vertices[vertex]), name = this.data.names[vertex];
    const result = this.frame.answers?.[vertex] ?? rounded(this.frame.outputs[vertex], 5);
    const ring = { r: this.disc * (isChosen ? 1.25 : 1), stroke: isChosen ? "white" : INK, "stroke-width": isChosen ? 3 : 1.5 };
    const disc = shape(this.parent, "circle", { cx, cy, fill: this.vertexColour(vertex), ...ring, "data-vertex": vertex, "data-order": name });
    shape(disc, "title", {}, `${name}: ${result}`);
  }

  // The chosen vertex and its tangents come first. A vertex for whose label no room is left names itself when pointed at.
  drawLabels(chosen, tangents, walker) {
    const { data, area, disc, look } = this, labels = new Labels(shape(this.parent, "g"), area, look.font);
    const places = new Map(this.visible.map((vertex) => [vertex, this.onScreen(data.vertices[vertex])]));
    for (const place of places.values()) labels.keepFree(place, disc);
    if (walker) labels.keepFree(this.onScreen(walker), 0.7 * disc);
    for (const { from, to } of tangents) {
      for (const share of [0.3, 0.5, 0.7, 0.9]) labels.keepFree(plus(from, minus(to, from), share), disc / 3);
    }
    const farther = (first, count) => Array.from({ length: count }, (_, index) => first + index * look.font.size * 0.7);
    const name = (vertex, count, style) => {
      const place = places.get(vertex);
      labels.add(data.names[vertex], place, minus(place, [area.x, area.y]), farther(disc + 2, count), { kind: "order", ...style });
    };
    for (const { text, from, to } of tangents) labels.add(text, to, minus(to, from), farther(2, 14), { kind: "tangent", fill: "#FFF3C4" });
    if (places.has(chosen)) name(chosen, 14, { fill: INK, colour: "white" });
    for (const vertex of chosen === null ? this.extremes() : this.visible) if (vertex !== chosen) name(vertex, chosen === null ? 6 : 1, {});
  }

  // A small picture names only the given order, and the visible orders with the least and the greatest output.
  extremes() {
    const byOutput = [...this.visible].sort((a, b) => this.frame.outputs[a] - this.frame.outputs[b]);
    return new Set([0, byOutput[0], byOutput.at(-1)].filter((vertex) => this.visible.includes(vertex)));
  }

  // The diamond, at a point in space.
  drawWalker(parent, point) {
    const [x, y] = this.onScreen(point), size = 0.85 * this.disc;
    const d = polygon([[x, y - size], [x + size, y], [x, y + size], [x - size, y]]);
    shape(parent, "path", { class: "walker", d, fill: "#CC79A7", stroke: INK, "stroke-width": 2, "pointer-events": "none" });
  }
}
