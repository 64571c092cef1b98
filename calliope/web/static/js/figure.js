// Draws a Plotly figure in the page's colours. An exported file holds this too, so it imports nothing.

const CONFIG = {
  displaylogo: false,
  responsive: true,
  modeBarButtonsToRemove: ["select2d", "lasso2d", "sendChartToCloud"],
};
const TOOLBAR_PX = 38;
const TITLE = { size: 15, lineHeight: 20, inset: 14 };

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
    modebar: { bgcolor: "transparent", color: "gray", activecolor: color },
    xaxis: axis,
    yaxis: axis,
  };
  // WebGL traces compile code at run time, which the content security policy forbids.
  const traces = data.map((trace) => ({ ...trace, type: trace.type?.replace(/gl$/, "") }));
  const lines = wrapped(layout.title?.text ?? "", fontFamily, plot.clientWidth - 2 * TITLE.inset);
  const margin = { t: TOOLBAR_PX + (lines.length && 16 + lines.length * TITLE.lineHeight), r: 20, b: 48, l: 56 };
  // Below the toolbar, which on a touch screen is always shown.
  const place = { xref: "container", x: 0, xanchor: "left", yref: "container", y: 1, yanchor: "top" };
  const pad = { l: TITLE.inset, t: TOOLBAR_PX + (lines.length > 1 ? TITLE.size : 4) };
  layout.title = { ...layout.title, ...place, pad, text: lines.join("<br>"), font: { size: TITLE.size } };
  const fitted = { ...layout, template: { ...layout.template, layout: look }, margin, width: null, height: null };
  return window.Plotly.react(plot, { data: traces, layout: fitted, frames, config: CONFIG });
}

/** Plotly would cut a long title off at the edge. Chinese and Japanese have no spaces to break at. */
function wrapped(text, fontFamily, width) {
  const ruler = Object.assign(document.createElement("canvas").getContext("2d"), {
    font: `${TITLE.size}px ${fontFamily}`,
  });
  const lines = [];
  for (const word of text.split(/(?<=[\s\u3000-\u9fff])/).filter(Boolean)) {
    const fits = lines.length && ruler.measureText(lines.at(-1) + word).width <= width;
    lines.push(fits ? lines.pop() + word : word);
  }
  return lines;
}
