// Draws a Plotly figure in the page's colours. An exported file holds this too, so it imports nothing.

const CONFIG = {
  displaylogo: false,
  responsive: true,
  modeBarButtonsToRemove: ["select2d", "lasso2d", "sendChartToCloud"],
};

export function drawFigure(plot, figure) {
  const {
    data,
    layout = {},
    frames,
  } = JSON.parse(JSON.stringify(figure, (_, value) => (typeof value === "bigint" ? `${value}` : value)));
  const { color, borderTopColor: line, fontFamily } = getComputedStyle(plot.parentElement);
  const axis = { gridcolor: line, linecolor: line, zerolinecolor: line, automargin: true, title: { standoff: 12 } };
  const look = {
    ...layout.template?.layout,
    font: { color, family: fontFamily },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    xaxis: axis,
    yaxis: axis,
  };
  // WebGL traces compile code at run time, which the content security policy forbids.
  const traces = data.map((trace) => ({ ...trace, type: trace.type?.replace(/gl$/, "") }));
  const margin = { t: layout.title?.text ? 56 : 28, r: 20, b: 48, l: 56 };
  const fitted = { ...layout, template: { ...layout.template, layout: look }, margin, width: null, height: null };
  return window.Plotly.react(plot, { data: traces, layout: fitted, frames, config: CONFIG });
}
