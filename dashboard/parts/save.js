// The buttons that save a figure: a picture for slides, or its data. It is put in front of a figure's script.
const SLIDE = { width: 800, height: 450, scale: 2.4 };  // 1920 × 1080, with type that can be read from the back
const SAVED_FONT = "Arial, Helvetica, sans-serif";  // the page's own font does not travel with a file

// `picture(format)` promises the address of a PNG or an SVG. Python makes the data. It sends each workbook with every
// update until it hears that the workbook has arrived, since a newer update can replace one that was never drawn.
function offerSaving(element, data, picture) {
  const bar = element.nextElementSibling, wanted = (bar.wanted ??= new Set());
  const download = (href, ending) => Object.assign(document.createElement("a"), { href, download: `${data.name}.${ending}` }).click();
  const report = (kind, value) => window.dispatchEvent(new CustomEvent("permlab-click", { detail: { target: `${kind}-${data.name}`, value } }));
  bar.onclick = async ({ target }) => {
    const format = target.dataset.format;
    if (format === "xlsx") {
      const request = `${performance.timeOrigin}-${performance.now()}`;
      wanted.add(request);
      report("save", request);
    } else if (format) download(await picture(format), format);
  };
  for (const [request, workbook] of Object.entries(data.workbooks)) {
    if (!wanted.delete(request)) continue;
    download(`data:application/octet-stream;base64,${workbook}`, "xlsx");
    report("saved", request);
  }
}

// The address of a PNG or an SVG file that shows an SVG element.
async function pictureOf(svg, format, width, height) {
  const copy = svg.cloneNode(true);
  copy.style.cssText = `font-family: ${SAVED_FONT}; background: white`;
  for (const [name, value] of Object.entries({ width, height })) copy.setAttribute(name, value);
  const src = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(copy))}`;
  if (format === "svg") return src;
  const image = Object.assign(new Image(), { src });
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0);
  return canvas.toDataURL();
}
