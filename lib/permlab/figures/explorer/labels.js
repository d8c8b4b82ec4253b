// Places labels so that none covers another label, a vertex or the edge of its panel.
const TURNS = [0, 25, -25, 50, -50, 80, -80, 115, -115, 150, -150, 180].map((degrees) => (degrees * Math.PI) / 180);

class Labels {
  // `area` and every box is {x, y, width, height}, with x and y at its centre.
  constructor(parent, area, font) {
    Object.assign(this, { parent, area, font, taken: [] });
  }

  keepFree([x, y], radius) {
    this.taken.push({ x, y, width: 2 * radius, height: 2 * radius });
  }

  isFree(box) {
    const { area } = this, gap = (a, b, axis) => Math.abs(a[axis] - b[axis]);
    const isInside = 2 * gap(box, area, "x") + box.width <= area.width && 2 * gap(box, area, "y") + box.height <= area.height;
    const touches = (other) => 2 * gap(box, other, "x") < box.width + other.width + 2 && 2 * gap(box, other, "y") < box.height + other.height + 2;
    return isInside && !this.taken.some(touches);
  }

  // The free box nearest to `anchor`, at one of the `distances` from it, and if possible in the direction `away`.
  find(text, anchor, away, distances) {
    const width = textWidth(text, this.font) + this.font.size / 2, height = 1.3 * this.font.size;
    for (const distance of distances) {
      for (const turn of TURNS) {
        const angle = Math.atan2(away[1], away[0]) + turn, direction = [Math.cos(angle), Math.sin(angle)];
        const toEdge = Math.min((width / 2 + distance) / Math.abs(direction[0]), (height / 2 + distance) / Math.abs(direction[1]));
        const [x, y] = plus(anchor, direction, toEdge);
        if (this.isFree({ x, y, width, height })) return { x, y, width, height, distance };
      }
    }
    return null;
  }

  // Draws a label, unless there is no room for it. One that had to move away gets a line to its anchor, dotted so that it is not taken for an edge.
  add(text, anchor, away, distances, { fill = "white", colour = INK, kind }) {
    const box = this.find(text, anchor, away, distances);
    if (!box) return;
    this.taken.push(box);
    const { x, y, width, height } = box, group = shape(this.parent, "g", { class: kind, "pointer-events": "none" });
    if (box.distance > distances[0]) this.parent.prepend(shape(group, "path", { d: `M${anchor}L${x} ${y}`, stroke: INK, "stroke-width": 1.5, "stroke-dasharray": "1.5 2.5" }));
    shape(group, "rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 4, fill, stroke: "#8A919C", "stroke-width": 0.5 });
    shape(group, "text", { x, y: y + 0.33 * this.font.size, "font-size": this.font.size, "text-anchor": "middle", fill: colour }, text);
  }
}
