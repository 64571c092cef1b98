// Draws a Plotly figure in the page's colours. Plotly is large, so it loads with the first chart.

import { fill, h } from "./dom.js";
import { loading, notice } from "./widgets.js";

const CONFIG = {
  displaylogo: false,
  responsive: true,
  modeBarButtonsToRemove: ["select2d", "lasso2d", "sendChartToCloud"],
};
const figures = new WeakMap();
let library = null;

export function chartView(figure) {
  const plot = h("div.plot", null, loading("Drawing"));
  const card = h("figure.card.chart", { "aria-label": "Chart" }, plot);
  figures.set(plot, figure);
  // Plotly needs the element's size, which it has only once it is in the page.
  const watcher = new ResizeObserver(async () => {
    if (!plot.clientWidth) return;
    watcher.disconnect();
    try {
      await loadPlotly();
      await draw(fill(plot));
    } catch (error) {
      fill(card, notice("error", `The chart could not be drawn. ${error.message}`));
    }
  });
  watcher.observe(plot);
  return card;
}

addEventListener("theme", () => document.querySelectorAll(".js-plotly-plot").forEach(draw));

function loadPlotly() {
  library ??= new Promise((onload, reject) => {
    const onerror = () => {
      library = null;
      reject(new Error("Plotly did not load."));
    };
    document.head.append(h("script", { src: "assets/plotly.min.js", onload, onerror }));
  });
  return library;
}

function draw(plot) {
  const {
    data,
    layout = {},
    frames,
  } = JSON.parse(JSON.stringify(figures.get(plot), (_, value) => (typeof value === "bigint" ? `${value}` : value)));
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
