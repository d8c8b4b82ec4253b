// Draws a figure with Plotly.react. Unlike st.plotly_chart, it keeps the 3D camera and reports 3D clicks.
const CLICK_RADIUS = 20;  // pixels
const scenes = (layout) => Object.keys(layout ?? {}).filter((name) => /^scene\d*$/.test(name));

export default function ({ data, parentElement, setTriggerValue }) {
  const plot = parentElement.querySelector(".permlab-chart");
  plot.dataset.name = data.name;
  plot.style.height = `${Math.round(data.height * (1 + data.zoom) / 2)}px`;
  plot.waiting = data;
  offerSaving(plot, data, setTriggerValue, (format) => Plotly.toImage(slide(plot), { ...SLIDE, format }));
  draw(plot);
}

// The figure on show, seen from where the user left the camera, with its type and its height enlarged by `zoom`.
function posed(plot, zoom) {
  const figure = JSON.parse(plot.shown, (name, value) => (/font$/.test(name) && value?.size ? { ...value, size: value.size * zoom } : value));
  figure.layout.height = Math.round(figure.layout.height * (1 + zoom) / 2);
  const theme = figure.layout.template?.layout;
  if (zoom > 1 && theme?.margin) {
    theme.margin.t *= zoom;
    Object.assign(theme.title, { xref: "container", x: 0.01 });  // a large title needs the whole width
  }
  for (const name of scenes(figure.layout)) Object.assign(figure.layout[name], structuredClone(plot.pose));
  return figure;
}

// A page may name its curves in one key beside several figures. A slide has to name them itself.
function slide(plot) {
  const { data, layout } = posed(plot, 1);
  if (data.length > 1 && data.every((trace) => trace.name)) layout.showlegend = true;
  layout.font = { ...layout.font, family: "Arial, sans-serif" };  // the page's own font does not travel with a picture
  if (scenes(layout).length > 1) layout.margin = { t: 70, b: 50 };  // solids are as wide as they are tall
  return { data, layout };
}

async function draw(plot) {
  if (!plot.waiting || plot.drawing || !plot.isConnected) return;
  // A redraw in the middle of a gesture would break it off, so the newest figure waits for its end.
  if (!window.Plotly || plot.pressed || performance.now() < plot.quietUntil) {
    clearTimeout(plot.retry);
    plot.retry = setTimeout(() => draw(plot), 50);
    return;
  }
  const { figure, config, zoom } = plot.waiting;
  plot.waiting = null;
  if (figure === plot.shown && zoom === plot.zoom) return;
  Object.assign(plot, { shown: figure, zoom });
  const { data, layout } = posed(plot, zoom);
  plot.drawing = true;
  try {
    await Plotly.react(plot, data, layout, config);
    if (!plot.listening) listen(plot);
  } finally {
    plot.drawing = false;
  }
  draw(plot);
}

// Where each point of a trace is on the screen, and its depth, which grows with its distance from the viewer.
function onScreen(plot, trace) {
  const layout = plot._fullLayout;
  if (!trace.scene) {
    const box = plot.getBoundingClientRect();
    const pixel = (name, value) => {
      const axis = layout[name.replace(/^[xy]/, "$&axis")];
      return axis._offset + axis.d2p(value);
    };
    return Array.from(trace.x, (x, i) => ({ x: box.x + pixel(trace.xaxis, x), y: box.y + pixel(trace.yaxis, trace.y[i]), depth: 0 }));
  }
  const { glplot, dataScale, container } = layout[trace.scene]._scene;
  const { model, view, projection } = glplot.cameraParams, box = container.getBoundingClientRect();
  const times = (matrix, vector) => vector.map((_, i) => vector.reduce((sum, entry, j) => sum + matrix[4 * j + i] * entry, 0));
  return Array.from(trace.x, (_, i) => {
    const place = [trace.x[i], trace.y[i], trace.z[i]].map((value, axis) => value * dataScale[axis]);
    const [x, y, z, w] = times(projection, times(view, times(model, [...place, 1])));
    return { x: box.x + box.width * (1 + x / w) / 2, y: box.y + box.height * (1 - y / w) / 2, depth: z / w };
  });
}

// Whether a triangle of a solid lies in front of a point.
function isHidden(plot, point) {
  const side = (a, b) => Math.sign((b.x - a.x) * (point.y - a.y) - (b.y - a.y) * (point.x - a.x));
  return plot._fullData.filter((trace) => trace.type === "mesh3d").some((mesh) => {
    const corners = onScreen(plot, mesh);
    return mesh.i.some((_, index) => {
      const [a, b, c] = [mesh.i, mesh.j, mesh.k].map((corner) => corners[corner[index]]);
      const isApart = [a, b, c].every((corner) => point.depth - corner.depth > 1e-6);
      return isApart && Math.abs(side(a, b) + side(b, c) + side(c, a)) >= 2;
    });
  });
}

// The customdata of the nearest visible point. Plotly learns what is under the pointer only with a later frame, and
// forgets it at each redraw, so its own answer to a quick click is the point before, or none.
function pointAt(plot, x, y) {
  const points = plot._fullData.filter((trace) => trace.customdata && trace.visible === true).flatMap((trace) =>
    onScreen(plot, trace).map((point, i) => ({ ...point, value: trace.customdata[i], distance: Math.hypot(point.x - x, point.y - y) })));
  const near = points.filter(({ distance }) => distance <= CLICK_RADIUS).sort((a, b) => a.distance - b.distance);
  return near.find((point) => !isHidden(plot, point))?.value;
}

function listen(plot) {
  plot.listening = true;
  const capture = { capture: true, passive: true };
  plot.addEventListener("wheel", () => (plot.quietUntil = performance.now() + 400), capture);

  // Plotly reports a 3D click on every frame in which a button is down, even at the start of a rotation.
  // So a click here is a press and a release in one place, over a point that carries customdata.
  plot.addEventListener("pointerdown", (down) => {
    plot.pressed = true;
    const over = new AbortController();
    const release = (up) => {
      over.abort();
      plot.pressed = false;
      plot.quietUntil = performance.now() + 150;
      const still = Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) < 5;
      const value = still ? pointAt(plot, up.clientX, up.clientY) : undefined;
      if (value === undefined) return;
      const detail = { target: `click-${plot.dataset.name}`, value };
      window.dispatchEvent(new CustomEvent("permlab-click", { detail }));  // events.js reports it
    };
    for (const type of ["pointerup", "pointercancel"]) {
      window.addEventListener(type, release, { ...capture, signal: over.signal });
    }
  }, capture);

  // The pose is where the user left the camera, and how far they zoomed. Solids that stand side by side share it.
  plot.on("plotly_relayout", (change) => {
    const moved = scenes(plot.layout).find((name) => `${name}.camera` in change);
    if (!moved || plot.following) return;
    const aspectratio = change[`${moved}.aspectratio`] ?? plot.layout[moved].aspectratio;
    plot.pose = structuredClone({ camera: change[`${moved}.camera`], aspectratio });
    const others = scenes(plot.layout).filter((name) => name !== moved);
    if (others.length === 0) return;
    plot.following = true;
    const update = others.flatMap((name) => Object.entries(structuredClone(plot.pose)).map(([part, value]) => [`${name}.${part}`, value]));
    Plotly.relayout(plot, Object.fromEntries(update)).finally(() => (plot.following = false));
  });

  // A browser allows few WebGL contexts, so a chart that has left the page gives up its own.
  const observer = new ResizeObserver(() => {
    if (!plot.isConnected) {
      observer.disconnect();
      Plotly.purge(plot);
    } else if (plot.offsetWidth && Math.abs(plot.offsetWidth - plot._fullLayout.width) > 1) {
      Plotly.Plots.resize(plot);
    }
  });
  observer.observe(plot);
}
