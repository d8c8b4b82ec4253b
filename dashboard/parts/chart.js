// Connects a plotly figure to the page. Unlike st.plotly_chart, it fits the screen. See permlab/figures/chart.js.
export default function ({ data, parentElement }) {
  const plot = parentElement.querySelector(".permlab-chart");
  plot.dataset.name = data.name;
  fitHeight(plot, Math.round(data.height * (1 + data.zoom) / 2), data.leastHeight * data.zoom);
  offerSaving(plot, data, (format) => Plotly.toImage(slide(plot), { ...SLIDE, format }));
  showChart(plot, data);
}

// A page may name its curves in one key beside several figures. A slide has to name them itself.
function slide(plot) {
  const { data, layout } = sized(plot, 1, SLIDE, SAVED_FONT);
  if (data.length > 1 && data.every((trace) => trace.name)) layout.showlegend = true;
  return { data, layout };
}
