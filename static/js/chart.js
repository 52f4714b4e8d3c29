// Draws each .chart from its data-chart: {times, series: [{label, tone, values}]}. A null is a gap.
const HEIGHT = 200;
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720].map((minutes) => minutes * 60);
const drawn = new Map();

// A canvas cannot read light-dark(), so the colour is taken from an element that uses it.
function colour(box, tone, alpha = 1) {
  const probe = box.appendChild(document.createElement("span"));
  probe.className = `tone-${tone}`;
  const [red, green, blue] = getComputedStyle(probe).color.match(/[\d.]+/g);
  probe.remove();
  return `rgba(${red}, ${green}, ${blue}, ${alpha})`;
}

// A sample with a gap on both sides has no line to show it.
function lonePoints(plot, index) {
  const values = plot.data[index];
  return values.flatMap((value, at) => (value !== null && values[at - 1] == null && values[at + 1] == null ? [at] : []));
}

function create(box, series, data) {
  const clock = (seconds) => new Date(seconds * 1000).toISOString().slice(11, 16);
  const axis = {
    stroke: () => colour(box, "muted"),
    font: "12px system-ui, sans-serif",
    grid: { stroke: () => colour(box, "line"), width: 1 },
    ticks: { show: false },
  };
  const options = {
    width: box.clientWidth,
    height: HEIGHT,
    padding: [8, 16, 0, 0],
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "UTC"),
    cursor: { y: false, drag: { x: false } },
    scales: { y: { range: (_, __, max) => [0, Math.max(1, (max ?? 0) * 1.08)] } },
    axes: [
      { ...axis, grid: { show: false }, size: 28, space: 70, incrs: TIME_STEPS, values: (_, ticks) => ticks.map(clock) },
      { ...axis, size: 48, incrs: [1, 10, 100, 1000, 10000].flatMap((step) => [step, 2 * step, 5 * step]) },
    ],
    series: [
      { label: "Time", value: (_, seconds) => (seconds === null ? "latest" : clock(seconds)) },
      ...series.map(({ label, tone }) => ({
        label,
        width: 1.5,
        stroke: () => colour(box, tone),
        fill: tone === "accent" ? () => colour(box, tone, 0.14) : undefined,
        dash: tone === "muted" ? [4, 4] : undefined,
        points: { show: false, size: 6, fill: () => colour(box, tone), filter: lonePoints },
        value: (plot, value, index, at) => (at === null ? plot.data[index].at(-1) : value) ?? "–",
      })),
    ],
  };
  return new uPlot(options, data, box);
}

function draw() {
  for (const [box, { plot }] of drawn) {
    if (box.isConnected) continue;
    plot.destroy();
    drawn.delete(box);
  }
  for (const box of document.querySelectorAll(".chart")) {
    const json = box.dataset.chart;
    const known = drawn.get(box);
    if (known?.json === json) continue;
    const { times, series } = JSON.parse(json);
    const data = [times, ...series.map((each) => each.values)];
    known?.plot.setData(data);
    drawn.set(box, { json, plot: known?.plot ?? create(box, series, data) });
  }
}

function redraw() {
  for (const { plot } of drawn.values()) plot.destroy();
  drawn.clear();
  draw();
}

export function startCharts() {
  draw();
  document.addEventListener("live:updated", draw);
  window.addEventListener("resize", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}
