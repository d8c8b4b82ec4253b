// The picture of points that the user turns: its layout, its controls, and its state. It fills the element that it is given.
const TURN_PER_PIXEL = 0.6;  // degrees
const ANGLE_CONTROLS = `
  <label class="slider">Turn <input name="turn" type="range" max="180"><output name="turnText"></output></label>
  <label class="slider">Tilt <input name="tilt" type="range" min="-90" max="90"><output name="tiltText"></output></label>
  <label class="slider">Roll <input name="roll" type="range" min="-180" max="180" step="15"><output name="rollText"></output></label>
  <button type="button" name="back">Reset</button>`;

const degrees = (angle) => `${rounded(angle, 4)}°`;

class Turntable {
  // `report(changes)` hears of each finished change of an angle. Another roll needs new data, which only Python can
  // compute. So without `report`, or on a page that does not listen, the roll is fixed.
  constructor(element, report = null) {
    Object.assign(this, { element, report: report ?? (() => {}), isHeard: Boolean(report), state: { turn: 0, tilt: 0 } });
    element.classList.add("permlab-explorer", "permlab-turntable");
    const canvas = element.appendChild(document.createElement("div"));
    this.svg = shape(canvas, "svg");
    this.form = Object.assign(element.appendChild(document.createElement("form")), { innerHTML: ANGLE_CONTROLS });
    keepKeys(element);
    this.listenToControls();
    this.listenToPointer();
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  // `data` comes from data.py. While the user is changing the state, theirs is kept.
  show(data, state = {}) {
    this.data = data;
    if (!this.drag && !this.isSliding) Object.assign(this.state, state);
    if (this.wantedRoll === data.roll || (!this.isSliding && "turn" in state)) this.wantedRoll = undefined;
    const { turn, tilt, roll } = this.form.elements;
    turn.min = data.turns[0];
    turn.step = tilt.step = data.step;
    tilt.parentElement.hidden = !this.isSphere;
    roll.parentElement.hidden = !this.isSphere || !this.canRoll;
    this.draw();
  }

  get canRoll() { return this.isHeard && this.element.isLinked !== false; }
  get isSphere() { return this.data.tilts.length > 1; }

  // The angles of the grid that are nearest to these.
  nearest({ turn, tilt }) {
    const { step, tilts } = this.data, snapped = (angle) => step * Math.round(angle / step) + 0;
    return { turn: 180 - ((((180 - snapped(turn)) % 360) + 360) % 360), tilt: clamp(snapped(tilt), tilts[0], tilts.at(-1)) };
  }

  listenToControls() {
    const { turn, tilt, roll, back } = this.form.elements;
    for (const slider of [turn, tilt, roll]) {
      slider.oninput = () => {
        if (slider === roll) this.wantedRoll = Number(roll.value);
        else this.state[slider.name] = Number(slider.value);
        this.draw();
      };
      slider.onpointerdown = () => (this.isSliding = true);
      slider.onpointerup = slider.onpointercancel = () => (this.isSliding = false);
      slider.onchange = () => this.report({ [slider.name]: Number(slider.value) });
    }
    back.onclick = () => {
      Object.assign(this, { state: { turn: 0, tilt: 0 }, wantedRoll: this.canRoll ? 0 : undefined });
      this.report({ ...this.state, roll: 0 });
      this.draw();
    };
  }

  // The side that faces the viewer follows the pointer, at any roll.
  listenToPointer() {
    this.svg.onpointerdown = (down) => {
      this.drag = { x: down.clientX, y: down.clientY, from: this.nearest(this.state) };
      this.svg.setPointerCapture(down.pointerId);
    };
    this.svg.onpointermove = ({ clientX, clientY }) => {
      if (!this.drag) return;
      const { x, y, from } = this.drag, moved = scaled([clientX - x, clientY - y], TURN_PER_PIXEL);
      const roll = (this.data.roll * Math.PI) / 180, [cos, sin] = [Math.cos(roll), Math.sin(roll)];
      const turn = from.turn + (this.isSphere ? dot(moved, [cos, -sin]) : -moved[0]);
      const state = this.nearest({ turn, tilt: from.tilt + dot(moved, [sin, cos]) });
      if (state.turn === this.state.turn && state.tilt === this.state.tilt) return;
      this.state = state;
      this.drag.hasMoved = true;
      this.draw();
    };
    this.svg.onlostpointercapture = () => {
      const { hasMoved } = this.drag;
      this.drag = null;
      if (hasMoved) this.report({ ...this.state });
    };
  }

  // Draws the picture at the size of its element, or at another one for a slide.
  draw({ width, height } = this.svg.parentElement.getBoundingClientRect()) {
    if (!this.data || !width) return;
    const { svg, data } = this, style = getComputedStyle(this.element), { turn, tilt } = this.nearest(this.state);
    const font = { size: parseFloat(style.fontSize), family: style.fontFamily }, em = font.size;
    const index = data.tilts.indexOf(tilt) * data.turns.length + data.turns.indexOf(turn);
    const scaleLeft = width - 4.2 * em, panelWidth = scaleLeft / data.panels.length, bottom = height - (data.arrows ? 3.2 : 1.8) * em;
    svg.replaceChildren();
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.setAttribute("font-family", font.family);
    data.panels.forEach((panel, place) => {
      const box = { left: place * panelWidth, width: panelWidth, bottom };
      if (place) shape(svg, "path", { d: `M${box.left} 0V${bottom}`, stroke: "#E8EBEF", "stroke-width": 2 });
      drawTurnedPanel(shape(svg, "g", { class: "panel" }), data, panel, index, box, font);
    });
    drawColourScale(svg, data, data.range, scaleLeft, 5 * em, Math.max(bottom - 7 * em, em), font);
    drawTurntableLegend(svg, data, bottom, width, font);

    const controls = this.form.elements, roll = this.wantedRoll ?? data.roll;
    for (const [name, angle] of Object.entries({ turn, tilt, roll })) {
      controls[name].value = angle;
      controls[`${name}Text`].value = degrees(angle);
    }
    if (roll !== data.roll) controls.rollText.value += " …";  // The picture still shows the old roll.
  }
}

// One model: its title, its numbers at this rotation, the points, and the sphere.
function drawTurnedPanel(parent, data, panel, index, { left, width, bottom }, font) {
  const em = font.size, x = left + width / 2, centred = { x, "text-anchor": "middle" }, room = width - em;
  const written = (value, digits) => (value === null ? "not finite" : rounded(value, digits));
  const error = (value, rounding) => (value !== null && value <= rounding ? "0, to rounding" : written(value, 3));
  drawTitle(parent, panel.title, panel, x, room, font);
  const value = panel.values[index], large = { ...font, size: 1.9 * em };
  const number = (value) => (value !== null && Math.abs(value) <= panel.rounding ? "0, to rounding" : written(value, panel.digits));
  const text = data.isError ? error(value, panel.rounding) : number(value);
  fittedText(parent, data.label, room / 2 - em, font, { x: x - em, y: 4.7 * em, "text-anchor": "end" });
  fittedText(parent, text, room / 2, large, { x: x - em / 2, y: 4.8 * em, class: "reading", "font-weight": 600 });
  const [whose, reference] = data.truth === null ? ["as given", panel.given] : ["true answer", data.truth];
  const notes = data.isError ? [] : [`${whose}: ${number(reference)}`];
  if (panel.arrows && !data.showsErrorOfArrows) notes.push(`arrows off by ${error(panel.arrows.errors[index], panel.arrows.rounding)}`);
  fittedText(parent, notes.join(" · "), room, font, { ...centred, y: 6.2 * em, class: "notes", fill: MUTED });

  const top = 6.6 * em, height = Math.max(bottom - top, 2), [cloud, sphere] = twoDiscs(left + em / 2, top, room, height);
  drawSphere(shape(parent, "g", { class: "sphere" }), data, panel, index, sphere, font);
  drawCloud(shape(parent, "g", { class: "cloud" }), data, panel, index, cloud, { x, y: top + height / 2, width, height });
}

// The squares around two discs that touch and that fill a box: a large one at the top left, and a small one opposite.
function twoDiscs(left, top, width, height) {
  const share = 0.64, radii = Math.min(width + height - Math.sqrt(2 * width * height), Math.min(width, height) / 2 / share);
  const [large, small] = [share * radii, (1 - share) * radii], spare = Math.max(0, width - 2 * radii) / 3;
  return [
    { x: left + spare + large, y: top + large, width: 2 * large, height: 2 * large },
    { x: left + width - spare - small, y: top + height - small, width: 2 * small, height: 2 * small },
  ];
}

function drawTurntableLegend(parent, data, top, width, font) {
  const em = font.size;
  let y = top + 1.3 * em;
  if (data.arrows) {
    const entries = [[data.arrows, data.arrowColour, 0.2], ["as they should be: those of the given points, turned with them", "white", 0.4]];
    const size = em * Math.min(1, (width - 7 * em) / textWidth(entries.map(([text]) => text).join(""), font));
    let x = 2;
    for (const [text, colour, thickness] of entries) {
      arrow(parent, [x, y - 0.3 * em], [x + 2 * em, y - 0.3 * em], thickness * em, false, colour);
      shape(parent, "text", { x: x + 2.4 * em, y, "font-size": size, fill: INK }, text);
      x += 3.8 * em + textWidth(text, { ...font, size });
    }
    y += 1.4 * em;
  }
  fittedText(parent, data.caption, width, font, { x: 0, y, fill: MUTED, class: "caption" });
}
