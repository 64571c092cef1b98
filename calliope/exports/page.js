// Draws an exported file's charts, and readies it for paper. It follows the page's figure.js in one script.
// biome-ignore-all lint/correctness/noUndeclaredVariables: drawFigure comes from there

// What A4 and Letter both have between the margins, in CSS pixels.
const PAPER = { width: 680, height: 300 };
const MAPS = /^(choropleth|scattergeo|scattermap|densitymap)/;

for (const table of document.querySelectorAll(".grid table")) {
  table.style.width = "min-content";
  table.style.setProperty("--fit", Math.min(1, PAPER.width / table.offsetWidth));
  table.style.width = "";
}

for (const chart of document.querySelectorAll("[data-figure]")) {
  const plot = chart.querySelector(".plot");
  try {
    const figure = JSON.parse(chart.dataset.figure);
    if (figure.data.some(({ type }) => MAPS.test(type))) throw new Error("A map needs the network.");
    await drawFigure(plot, figure);
    // Plotly does not redraw in time for a printer, so paper gets a picture of its own size.
    const src = await window.Plotly.toImage(plot, { format: "svg", ...PAPER });
    chart.append(Object.assign(new Image(), { src, alt: "Chart" }));
  } catch (error) {
    const textContent = `The chart could not be drawn. ${error.message}`;
    chart.replaceChildren(Object.assign(document.createElement("p"), { className: "notice error", textContent }));
  }
}
