// The interactive permutohedron: its picture, its controls, and its state. It fills the element that it is given.
const DEGREES_PER_PIXEL = 0.5, TURN_TIME = 400, PLAY_TIME = 5000;  // the times are in milliseconds
const CONTROLS = `
  <label>Vertex <select name="vertex"></select></label>
  <label>Walk toward <select name="toward"></select></label>
  <label class="slider">Distance ε <input name="epsilon" type="range" min="0" step="0.01"><output name="distance"></output></label>
  <span class="time">
    <label class="slider">Training time <input name="time" type="range" min="0" max="100"></label>
    <button type="button" name="play">Play</button>
  </span>`;
const MOVED = { encoding: "positional encoding", input: "input" };

class Explorer {
  // `report(changes)` hears of each finished change of the state. Null in a state stands for the default.
  constructor(element, report = () => {}) {
    Object.assign(this, { element, report, state: { vertex: 0, toward: null, epsilon: null, time: 100, camera: null, moves: null } });
    element.classList.add("permlab-explorer");
    const canvas = element.appendChild(document.createElement("div"));
    this.svg = shape(canvas, "svg");
    this.switch = Object.assign(canvas.appendChild(document.createElement("label")), { innerHTML: "The arrows move the <select></select>" });
    offer(this.switch.control, Object.entries(MOVED).map(([value, text]) => [text, value]));
    this.form = Object.assign(element.appendChild(document.createElement("form")), { innerHTML: CONTROLS });
    keepKeys(element);
    this.listenToControls();
    this.listenToPointer();
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  // `data` comes from data.py. While the user is changing the state, theirs is kept.
  show(data, state = {}) {
    this.data = data;
    if (!this.drag && !this.animation && !this.isSliding) Object.assign(this.state, state);
    const { vertex, toward } = this.form.elements;
    offer(vertex, data.names.map((name, index) => [name, index]));
    offer(toward, (data.directions ?? []).map(({ name }) => [name, name]));
    this.switch.hidden = !this.hasEncodings;
    this.form.hidden = !this.hasTangents && data.panels[0].frames.length < 2;
    for (const label of this.form.querySelectorAll(":scope > label")) label.hidden = !this.hasTangents;
    this.form.querySelector(".time").hidden = data.panels[0].frames[0].step === null;
    this.draw();
  }

  get hasTangents() { return "slopes" in this.data.panels[0].frames[0]; }
  get hasEncodings() { return this.data.panels.every(({ frames }) => frames.every((frame) => "encoding" in frame)); }
  get moves() { return this.hasEncodings ? this.state.moves ?? this.data.moves : "input"; }
  get hasAnswers() { return "answers" in this.data.panels[0].frames[0]; }
  get canChoose() { return this.hasTangents || this.hasAnswers; }
  get isSolid() { return this.data.faces.length > 1; }
  get camera() { return this.isSolid ? this.state.camera ?? cameraFacing(this.data.vertices[this.state.vertex]) : null; }
  get direction() { return this.data.directions.find(({ name }) => name === this.state.toward) ?? this.data.directions[0]; }
  get reach() { return Math.floor(100 * this.direction.length + 1e-6) / 100; }
  get epsilon() { return Math.min(this.state.epsilon ?? Number((this.reach / 3).toFixed(2)), this.reach); }

  // The point that lies at the distance ε from the vertex, in the chosen direction.
  get walker() {
    const start = this.data.vertices[this.state.vertex];
    return plus(start, minus(this.direction.ends[this.state.vertex], start), this.epsilon / this.direction.length);
  }

  // Of each panel, the last frame that is not later than the training time, with the numbers for what the arrows move.
  get frames() {
    const shown = this.data.panels.map(({ frames }) => frames.findLast(({ step }) => 100 * step <= frames.at(-1).step * this.state.time) ?? frames[0]);
    return this.moves === "encoding" ? shown.map((frame) => ({ ...frame, ...frame.encoding })) : shown;
  }

  change(changes) {
    Object.assign(this.state, changes);
    this.report(changes);
    this.draw();
  }

  listenToControls() {
    const { vertex, toward, epsilon, time, play } = this.form.elements;
    vertex.onchange = () => this.turnTo(Number(vertex.value));
    toward.onchange = () => this.change({ toward: toward.value, epsilon: null });
    this.switch.control.onchange = ({ target }) => this.change({ moves: target.value });
    for (const slider of [epsilon, time]) {
      slider.oninput = () => {
        this.state[slider.name] = Number(slider.value);
        if (slider === epsilon) return this.drawWalk();
        this.stopAnimation();
        this.draw();
      };
      slider.onpointerdown = () => (this.isSliding = true);
      slider.onpointerup = slider.onpointercancel = () => (this.isSliding = false);
      slider.onchange = () => this.change({ [slider.name]: Number(slider.value) });
    }
    play.onclick = () => (this.animation?.isPlay ? this.stopAnimation() : this.play());
  }

  // A press and a release in one place on a vertex is a click. Any other movement turns the solids.
  listenToPointer() {
    this.svg.onpointerdown = (down) => {
      if (!this.animation?.isPlay) this.stopAnimation();
      this.drag = { x: down.clientX, y: down.clientY, camera: this.camera, vertex: down.target.dataset.vertex };
      this.svg.setPointerCapture(down.pointerId);
    };
    this.svg.onpointermove = ({ clientX, clientY }) => {
      if (!this.drag?.camera) return;
      const [right, down] = [clientX - this.drag.x, clientY - this.drag.y], [azimuth, elevation] = this.drag.camera;
      this.drag.hasMoved ||= Math.hypot(right, down) >= 5;
      if (!this.drag.hasMoved) return;
      const turned = [(azimuth - DEGREES_PER_PIXEL * right) % 360, clamp(elevation + DEGREES_PER_PIXEL * down, -90, 90)];
      this.state.camera = turned.map(Math.round);
      this.draw();
    };
    this.svg.onlostpointercapture = () => {
      const { hasMoved, vertex, camera } = this.drag;
      this.drag = null;
      if (hasMoved) this.report({ camera: this.state.camera });
      else if (vertex !== undefined && this.canChoose) this.change({ vertex: Number(vertex), camera });
    };
  }

  turnTo(vertex) {
    this.stopAnimation();
    const from = this.camera;
    this.change({ vertex, camera: null });
    if (!from) return;
    const way = minus(this.camera, from);
    way[0] -= 360 * Math.round(way[0] / 360);  // the shorter way around
    this.animate(TURN_TIME, (share) => (this.state.camera = plus(from, way, share)), () => (this.state.camera = null));
  }

  play() {
    this.stopAnimation();
    // Snapshots crowd toward the start, so time runs slowly at first.
    const start = this.state.time < 100 ? Math.sqrt(this.state.time / 100) : 0;
    const advance = (share) => (this.state.time = Math.round(100 * (start + share * (1 - start)) ** 2));
    this.animate(PLAY_TIME * (1 - start), advance, () => this.report({ time: this.state.time }), true);
  }

  animate(duration, advance, end, isPlay = false) {
    const animation = (this.animation = { end, isPlay }), started = performance.now();
    const step = () => {
      if (this.animation !== animation) return;
      const share = Math.min(1, (performance.now() - started) / duration);
      advance(share);
      if (share === 1) return this.stopAnimation();
      this.draw();
      requestAnimationFrame(step);
    };
    step();
  }

  stopAnimation() {
    const { animation } = this;
    this.animation = null;
    animation?.end();
    if (animation) this.draw();
  }

  // Draws the picture at the size of its element, or at another one for a slide.
  draw({ width, height, isSlide } = this.svg.parentElement.getBoundingClientRect()) {
    if (!this.data || !width) return;
    const { svg, data, frames } = this, style = getComputedStyle(this.element);
    const font = { size: parseFloat(style.fontSize), family: style.fontFamily }, em = font.size;
    const labelFont = { ...font, size: em * (style.getPropertyValue("--label-zoom") || 1) }, hasKey = isSlide || data.hasKey;
    const walkWidth = this.hasTangents ? 11 * em : 0, top = this.hasAnswers ? 0 : 2.9 * em, bottom = height - (this.hasTangents ? 1.4 * em : 0);
    const scaleLeft = width - walkWidth - (this.hasAnswers ? (hasKey ? 0.3 * width : 0) : 4.2 * em);
    const panelWidth = scaleLeft / frames.length, look = { camera: this.camera, font: labelFont, ...(this.hasAnswers ? {} : this.scales(frames)) };
    svg.replaceChildren();
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.setAttribute("font-family", font.family);
    this.solids = frames.map((frame, index) => {
      const panel = shape(svg, "g", { class: "panel" }), x = (index + 0.5) * panelWidth;
      if (!this.hasAnswers) drawTitle(panel, data.panels[index].title, frame, x, panelWidth - em, font);
      return new Solid(panel, data, frame, { x, y: (top + bottom) / 2, width: panelWidth - 2, height: bottom - top - 2 }, look);
    });
    const chosen = this.canChoose ? this.state.vertex : null;
    const growth = Math.min(...this.solids.map((solid) => solid.tangentGrowth(chosen)));
    for (const solid of this.solids) solid.draw(chosen, growth, this.hasTangents ? this.walker : null);
    if (this.hasTangents) drawArrowLegend(svg, MOVED[this.moves], scaleLeft, height, font);
    if (!this.hasAnswers) drawColourScale(svg, data, look.range, scaleLeft, top + 2 * em, Math.max(height - top - 5 * em, em), font);
    else if (hasKey) drawAnswerKey(svg, frames[0], scaleLeft, width - scaleLeft, height, font);
    this.walk = { layer: shape(svg, "g"), box: { left: width - walkWidth, top: 0, width: walkWidth, height: height - (this.hasEncodings ? 3.6 * em : 0) }, font };
    if (this.hasTangents) this.drawWalk();
    this.drawTime();
  }

  // The solids share their scales. Arrows are never magnified so much that rounding would look like a slope.
  scales(frames) {
    const range = [Math.min(...frames.map((frame) => frame.range[0])), Math.max(...frames.map((frame) => frame.range[1]))];
    const least = Math.max((range[1] - range[0]) / 50, Number.MIN_VALUE);
    const slopes = frames.flatMap((frame) => frame.slopes?.[this.state.vertex] ?? []).map(Math.abs);
    const gradients = frames.flatMap((frame) => frame.field?.vectors ?? []).map((vector) => Math.hypot(...vector));
    return { range, steepest: Math.max(least, ...slopes), largestGradient: Math.max(least, ...gradients) };
  }

  // All that a move of ε changes, and the controls.
  drawWalk() {
    const { direction, epsilon, state } = this, { layer, box, font } = this.walk, share = epsilon / direction.length;
    layer.replaceChildren();
    for (const solid of this.solids) solid.drawWalker(layer, this.walker);
    drawSoftPermutation(layer, this.data, state.vertex, direction, share, box, font);
    const controls = this.form.elements;
    controls.epsilon.max = this.reach;
    this.switch.control.value = this.moves;
    const values = { vertex: state.vertex, toward: direction.name, epsilon, distance: epsilon.toFixed(2) };
    for (const [name, value] of Object.entries(values)) controls[name].value = value;
  }

  drawTime() {
    const controls = this.form.elements;
    controls.time.value = this.state.time;
    controls.time.disabled = controls.play.disabled = this.data.panels.every(({ frames }) => frames.length < 2);
    const word = this.animation?.isPlay ? "Pause" : "Play";
    if (controls.play.textContent !== word) controls.play.textContent = word;
  }
}

// Fills a menu with [text, value] pairs. An unchanged menu is left alone, since it may be open.
function offer(menu, entries) {
  if (menu.entries === String(entries)) return;
  menu.entries = String(entries);
  menu.replaceChildren(...entries.map(([text, value]) => new Option(text, value)));
}
