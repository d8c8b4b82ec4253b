// The elements of a saved page. See elements.py. They only choose among numbers that Python has computed.
// `SCRIPTS` holds the dashboard's own drawing scripts, by the kind of figure.
const PLAY_TIME = 7000, LONGEST_FRAME = 600;  // milliseconds

const controlNamed = (name) => document.querySelector(`permlab-control[name="${name}"]`);

// A control has `count` settings, numbered from 0. It tells the elements that follow it of each change.
class Control extends HTMLElement {
  get count() { return Number(this.getAttribute("count")); }
  get setting() { return Number(this.getAttribute("setting")); }

  connectedCallback() {
    this.oninput = ({ target }) => this.choose(Number(target.value));
    this.onclick = ({ target }) => {
      if (target.localName !== "button") return;
      if (target.name === "play") return this.timer ? this.pause() : this.play();
      this.choose(target.name === "next" ? this.setting % (this.count - 1) + 1 : Number(target.value));
    };
    this.showSetting();
  }

  disconnectedCallback() { this.pause(); }

  choose(setting) {
    this.pause();
    this.set(setting);
  }

  set(setting) {
    this.setAttribute("setting", setting);
    this.showSetting();
    for (const follower of document.querySelectorAll(`[follows="${this.getAttribute("name")}"]`)) follower.update();
  }

  showSetting() {
    for (const input of this.querySelectorAll("input, select")) input.value = this.setting;
    for (const tab of this.querySelectorAll("button[value]")) tab.ariaPressed = Number(tab.value) === this.setting;
  }

  play() {
    if (this.setting === this.count - 1) this.set(0);
    const advance = () => (this.setting < this.count - 1 ? this.set(this.setting + 1) : this.pause());
    this.timer = setInterval(advance, Math.min(LONGEST_FRAME, PLAY_TIME / this.count));
    this.querySelector("[name=play]").textContent = "Pause";
  }

  pause() {
    if (!this.timer) return;
    this.timer = clearInterval(this.timer);
    this.querySelector("[name=play]").textContent = "Play";
  }
}

class Follower extends HTMLElement {
  get control() { return controlNamed(this.getAttribute("follows")); }
  get setting() { return Number(this.control?.getAttribute("setting") ?? 0); }
}

class Switch extends Follower {
  connectedCallback() { this.update(); }

  update() {
    this.lastElementChild.replaceChildren(document.importNode(this.children[this.setting].content, true));
  }
}

class Figure extends Follower {
  connectedCallback() {
    Object.assign(this, JSON.parse(this.firstElementChild.textContent));
    this.canvas = this.appendChild(document.createElement("div"));
    const kind = this.getAttribute("kind");
    if (kind === "chart") loadPlotly();
    else this.picture = new SCRIPTS[kind](this.canvas, this.data.choices && ((changes) => this.chooseVertex(changes)));
    this.update(this.data.state);
  }

  update(state = {}) {
    const variant = this.variants[this.setting], data = { ...this.data, ...variant };
    const vertex = Math.max(0, data.choices?.indexOf(this.setting) ?? 0);
    if (data.choices && vertex !== this.picture.state.vertex) state = { vertex, camera: null };  // It turns to face the reader.
    if (this.picture) return this.picture.show(data, state);
    const figure = JSON.stringify({ data: data.data, layout: { ...this.data.layout, ...variant?.layout } });
    SCRIPTS.chart(this.canvas, { figure, config: data.config, zoom: 1 });
  }

  // A vertex that stands for no setting cannot be chosen.
  chooseVertex({ vertex }) {
    if (vertex !== undefined) this.control.choose(this.data.choices[vertex] ?? this.setting);
  }
}

// plotly.js is large, so it is loaded after the other pictures have been drawn. It is in another file, or packed in this one.
async function loadPlotly() {
  const source = document.getElementById("plotly-source"), script = document.createElement("script");
  if (!source) return;
  source.remove();
  if (source.dataset.address) script.src = source.dataset.address;
  else {
    const packed = await fetch(`data:application/gzip;base64,${source.textContent}`);
    script.text = await new Response(packed.body.pipeThrough(new DecompressionStream("gzip"))).text();
  }
  document.head.append(script);
}

customElements.define("permlab-control", Control);
customElements.define("permlab-figure", Figure);
customElements.define("permlab-switch", Switch);

// A page that shows this one in a frame can give the frame the right height.
new ResizeObserver(() => parent.postMessage({ permlabHeight: document.documentElement.offsetHeight }, "*")).observe(document.documentElement);
