// Reads a chart's values at the pointer, or with the arrow keys.
"use strict";

(() => {
  let chart = null;
  // How far along the chart, from 0 to 1.
  let along = 1;

  const keys = () => [...chart.querySelectorAll(".key")];
  const lastStep = () => keys()[0].dataset.readings.split("|").length - 1;

  function show() {
    if (!chart) return;
    const step = Math.round(along * lastStep());
    const time = new Date(Number(chart.dataset.start) + step * chart.dataset.step).toISOString().slice(11, 19);
    const reading = chart.querySelector(".reading");
    reading.textContent = [time + " UTC", ...keys().map((key) => `${key.textContent}: ${key.dataset.readings.split("|")[step]}`)].join("\n");
    reading.classList.toggle("left", along > 0.5);
    reading.hidden = false;
    chart.querySelector(".cursor").setAttribute("d", `M${(1000 * step) / (lastStep() || 1)} 0V100`);
  }

  function point(svg, to) {
    if (chart) {
      chart.querySelector(".reading").hidden = true;
      chart.querySelector(".cursor").removeAttribute("d");
    }
    chart = svg?.closest(".chart");
    along = Math.min(1, Math.max(0, to));
    show();
  }

  document.addEventListener("pointermove", ({ target, clientX }) => {
    const svg = target.closest?.(".chart svg"), box = svg?.getBoundingClientRect();
    point(svg, svg ? (clientX - box.left) / box.width : 1);
  });
  document.addEventListener("focusin", ({ target }) => point(target.closest(".chart svg"), along));
  document.addEventListener("keydown", ({ target, key }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (by && chart && target.matches(".chart svg")) point(target, along + by / (lastStep() || 1));
  });
  document.addEventListener("millrace:update", show);
})();
