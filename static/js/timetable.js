// The timetable works by its links, which topology.js follows in place. This holds its zoom, and lets a drag reserve nodes.
const LEAST_DRAG_PX = 8;
// A drag's times are rounded to the longest of these that is at most a 48th of the view.
const ROUNDINGS_S = [21600, 3600, 1800, 900, 300, 60];

const live = document.getElementById("live");

// The server chooses the first zoom by what runs. Once it is in the address, no update changes it.
function holdZoom() {
  const query = new URLSearchParams(location.search);
  const zoom = document.getElementById("map").dataset.span;
  if (query.has("span") || query.has("q")) return;
  query.set("span", zoom);
  history.replaceState(null, "", `?${query}`);
  document.querySelector("form.filters [name=span]").value = zoom;
}

// The button lies outside the part that updates, but offers the nodes in view.
function suggest() {
  const button = document.getElementById("reserve");
  if (button) button.search = document.getElementById("map").dataset.suggestion;
}

let chosen = null;
function showChosen() {
  const job = new URLSearchParams(location.search).get("job");
  if (job === chosen) return;
  chosen = job;
  const bars = [...live.querySelectorAll(".stay.chosen")];
  // On a narrow screen the words about the job come first, above the chart.
  const beside = job && live.querySelector("#selection") && getComputedStyle(live.querySelector("#selection")).position === "sticky";
  if (beside && !bars.includes(document.activeElement)) bars[0]?.scrollIntoView({ block: "nearest" });
}

const minute = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 16);

// The rows and times between two points of the page. A drag covers either nodes or one domain.
function swept(plan, from, to) {
  const lanes = plan.querySelector(".band > .lanes").getBoundingClientRect();
  const [start, length] = [Number(plan.dataset.start), Number(plan.dataset.length)];
  const step = ROUNDINGS_S.find((each) => each <= length / 48) ?? 60;
  const timeAt = (x) => start + Math.min(1, Math.max(0, (x - scrollX - lanes.left) / lanes.width)) * length;
  const first = Math.max(Math.round(timeAt(Math.min(from.x, to.x)) / step) * step, Math.ceil(start / 60) * 60);
  const last = Math.max(Math.round(timeAt(Math.max(from.x, to.x)) / step) * step, first + step);
  const touched = (selector, top, bottom) => [...plan.querySelectorAll(selector)].filter((row) => {
    const box = row.getBoundingClientRect();
    return box.bottom + scrollY > top && box.top + scrollY <= bottom;
  });
  const rows = [...touched("[data-node]", Math.min(from.y, to.y), Math.max(from.y, to.y)), ...touched("[data-domain]", from.y, from.y)];
  const xOf = (time) => lanes.left + ((time - start) / length) * lanes.width;
  return rows.length ? { rows, first, last, left: xOf(first), right: xOf(last) } : null;
}

function draw(box, { rows, first, last, left, right }) {
  const [top, bottom] = [rows[0].getBoundingClientRect().top, rows.at(-1).getBoundingClientRect().bottom];
  const place = { left: left + scrollX, top: top + scrollY, width: right - left, height: bottom - top };
  for (const [name, pixels] of Object.entries(place)) box.style[name] = `${pixels}px`;
  const what = rows.length > 1 ? `${rows.length} nodes` : rows[0].dataset.node ?? rows[0].dataset.domain;
  box.firstChild.textContent = `${what}, ${minute(first).replace("T", " ")} to ${minute(last).replace("T", " ")}`;
}

function reserve(plan, { rows, first, last }) {
  const { node, domain } = rows[0].dataset;
  const where = node ? { nodes: rows.map((row) => row.dataset.node).join(",") } : { hyper_node: domain };
  location.assign(`${plan.dataset.reserve}?${new URLSearchParams({ ...where, start: minute(first), end: minute(last) })}`);
}

live.addEventListener("dragstart", (event) => event.target.closest?.(".lanes") && event.preventDefault());
live.addEventListener("pointerdown", (down) => {
  const plan = down.target.closest("[data-reserve]");
  if (!plan || down.button || down.pointerType === "touch" || !down.target.closest(".band > .lanes")) return;
  const from = { x: down.pageX, y: down.pageY };
  const box = Object.assign(document.createElement("div"), { className: "sweep" });
  box.append(document.createElement("span"));
  const drag = new AbortController();
  const listen = (type, listener) => window.addEventListener(type, listener, { signal: drag.signal, capture: true });
  let choice = null;
  const stop = () => {
    drag.abort();
    box.remove();
  };
  listen("pointermove", (move) => {
    if (!choice && Math.abs(move.pageX - from.x) < LEAST_DRAG_PX) return;
    choice = swept(plan, from, { x: move.pageX, y: move.pageY });
    if (!choice) return;
    draw(box, choice);
    // Outside #live, so that an update leaves it alone.
    document.body.append(box);
  });
  listen("keydown", (key) => {
    if (key.key !== "Escape") return;
    key.stopPropagation();
    stop();
  });
  listen("pointercancel", stop);
  listen("pointerup", () => {
    stop();
    if (!choice) return;
    // A drag that ends on the bar where it began is no click on that bar.
    window.addEventListener("click", (click) => (click.preventDefault(), click.stopPropagation()), { capture: true, once: true });
    reserve(plan, choice);
  });
});

for (const step of [holdZoom, suggest, showChosen]) {
  document.addEventListener("live:updated", step);
  step();
}
