// Connects an interactive picture to the page and to its link. It is put in front of that picture's own script.
function connect(element, Picture, data, picture) {
  element.dataset.name = data.name;
  element.explorer ??= new Picture(element, (changes) => report(element, changes));
  element.update = () => element.explorer.show(picture(), isAnswered(element, data) ? data.state : {});
  element.isLinked = data.state !== null;
  fitHeight(element, Math.round(data.height * data.zoom));
  offerSaving(element, data, (format) => slideOf(element.explorer, format));
  element.update();
}

function report(element, changes) {
  if (!element.isLinked) return;
  changes = { ...changes, ...element.explorer.data.settings?.[changes.vertex] };
  element.lastEdit = `${performance.timeOrigin}-${performance.now()}`;
  const detail = { target: `click-${element.dataset.name}`, value: { changes, edit: element.lastEdit } };
  window.dispatchEvent(new CustomEvent("permlab-click", { detail }));  // events.js reports it
}

// Until the server has handled the user's last change, the state that it sends is outdated.
const isAnswered = (element, data) => element.isLinked && (!element.lastEdit || element.lastEdit === data.lastEdit);

// The labels are measured in the font in which they are saved. Its size is fixed, since that of Present would crowd a slide.
function slideOf(explorer, format) {
  const { width, height, scale } = SLIDE, { style } = explorer.element;
  Object.assign(style, { fontFamily: SAVED_FONT, fontSize: "13px" });
  const [wide, tall, margin] = [1.2 * width, 1.2 * height, 10];
  explorer.draw({ width: wide - 2 * margin, height: tall - 2 * margin, isSlide: true });
  explorer.svg.setAttribute("viewBox", `${-margin} ${-margin} ${wide} ${tall}`);
  const slide = pictureOf(explorer.svg, format, width * scale, height * scale);
  Object.assign(style, { fontFamily: "", fontSize: "" });
  explorer.draw();
  return slide;
}
