// A chart in the page. Plotly is large, so it loads with the first chart.

import { fill, h } from "./dom.js";
import { drawFigure } from "./figure.js";
import { loading, notice } from "./widgets.js";

const figures = new WeakMap();
let library = null;

export function chartView(figure) {
  const plot = h("div.plot", null, loading("Drawing"));
  const card = h("figure.card.chart", { "aria-label": "Chart" }, plot);
  figures.set(plot, figure);
  // Plotly needs the element's size, which it has only once it is in the page. A new width wraps the title anew.
  let width = 0;
  const watcher = new ResizeObserver(async () => {
    if (!plot.clientWidth || plot.clientWidth === width) return;
    width = plot.clientWidth;
    try {
      await loadPlotly();
      plot.querySelector(".loading")?.remove();
      await draw(plot);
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
  return drawFigure(plot, figures.get(plot));
}
