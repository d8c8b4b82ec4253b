// Draws a plotly figure with Plotly.react, at the size of its element. It never loses a click.
const CLICK_RADIUS = 20;  // pixels

// `data` holds the `figure` as JSON, plotly's `config`, and the `zoom` of the type. plotly.js may still be loading.
function showChart(plot, data) {
  plot.waiting = plot.newest = data;
  draw(plot);
}

// The figure on show at a size, with its type enlarged by `zoom`, and in another `family` of fonts if one is given.
function sized(plot, zoom, { width, height }, family) {
  const figure = JSON.parse(plot.shown, (name, value) => (/font$/.test(name) && value?.size ? { ...value, size: value.size * zoom } : value));
  Object.assign(figure.layout, { width, height });
  if (family) figure.layout.template.layout.font.family = family;
  if (figure.layout.title?.text) fitTitle(figure.layout, width);
  return figure;
}

// Plotly never breaks a title. This breaks it into lines that fit the width, and makes room for them.
function fitTitle(layout, width) {
  const { font, title: { font: { size } } } = layout.template.layout, ruler = document.createElement("canvas").getContext("2d");
  ruler.font = `${size}px ${font.family}`;
  const [first, ...subtitles] = layout.title.text.split("<br>"), lines = [];
  for (const word of first.split(" ")) {
    const longer = `${lines.at(-1)} ${word}`;
    if (lines.length && ruler.measureText(longer).width <= width - 12) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  lines.push(...subtitles);
  const place = { xref: "container", x: 0, yref: "container", y: 1, yanchor: "top", pad: { l: 4, t: lines.length > 1 ? size : 0.25 * size } };
  Object.assign(layout.title, place, { text: lines.join("<br>") });
  layout.margin = { ...layout.margin, t: Math.round(size * (0.8 + 1.3 * lines.length)) };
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
  const size = { width: plot.offsetWidth || 700, height: plot.offsetHeight || 400 }, look = JSON.stringify([zoom, size]);
  if (figure === plot.shown && look === plot.look) return;
  Object.assign(plot, { shown: figure, look });
  const { data, layout } = sized(plot, zoom, size);
  plot.drawing = true;
  try {
    await Plotly.react(plot, data, layout, config);
    if (!plot.listening) listen(plot);
  } finally {
    plot.drawing = false;
  }
  draw(plot);
}

// The customdata of the nearest point. Plotly learns what is under the pointer only with a later frame, and forgets it
// at each redraw, so its own answer to a quick click is the point before, or none.
function pointAt(plot, x, y) {
  const box = plot.getBoundingClientRect(), { xaxis, yaxis } = plot._fullLayout;
  const pixel = (axis, value) => axis._offset + axis.d2p(value);
  const points = plot._fullData.filter((trace) => trace.customdata && trace.visible === true).flatMap((trace) =>
    Array.from(trace.customdata, (value, i) => ({ value, distance: Math.hypot(box.x + pixel(xaxis, trace.x[i]) - x, box.y + pixel(yaxis, trace.y[i]) - y) })));
  return points.filter(({ distance }) => distance <= CLICK_RADIUS).sort((a, b) => a.distance - b.distance)[0]?.value;
}

function listen(plot) {
  plot.listening = true;
  const capture = { capture: true, passive: true };

  // A click is a press and a release in one place, over a point that carries customdata.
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

  // A browser allows few WebGL contexts, so a chart that has left the page gives up its own.
  const observer = new ResizeObserver(() => {
    if (!plot.isConnected) {
      observer.disconnect();
      Plotly.purge(plot);
    } else if (plot.offsetWidth) {
      plot.waiting = plot.newest;  // it is drawn again at its new size
      draw(plot);
    }
  });
  observer.observe(plot);
}
