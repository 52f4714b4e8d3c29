// The map works by its links alone. This follows them in place, and lets the arrow keys walk the map.
import { refresh } from "./live.js";

const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
// Moving off the line counts for more than moving along it.
const SIDEWAYS_COST = 4;

const live = document.getElementById("live");
const form = document.querySelector("form.filters");
const places = () => [...live.querySelectorAll(".ground a")];

// The map is one tab stop: the place that was last visited.
let stop = null;
function keepOneStop() {
  const all = places();
  if (!all.includes(stop) || !stop.getClientRects().length) stop = all[0] ?? null;
  for (const place of all) {
    const index = place === stop ? "0" : "-1";
    if (place.getAttribute("tabindex") !== index) place.setAttribute("tabindex", index);
  }
}

async function show() {
  const query = new URLSearchParams(location.search);
  for (const input of form.querySelectorAll("input")) input.value = query.get(input.name) ?? "";
  const wasInMap = document.activeElement.closest("#map, .chosen-panel") !== null;
  await refresh();
  if (wasInMap && !live.contains(document.activeElement)) stop?.focus({ preventScroll: true });
  const headings = live.querySelectorAll(".chosen-panel h2, .finding, .crumbs h2");
  document.getElementById("announcer").textContent = [...headings].map((each) => each.textContent).join(". ");
}

async function follow(link) {
  const [before, after] = [location.search, link.getAttribute("href")].map((each) => new URLSearchParams(each));
  history.pushState(null, "", link.getAttribute("href"));
  await show();
  const changed = (name) => after.get(name) !== before.get(name);
  const news = changed("at") ? ".crumbs" : changed("node") && after.has("node") ? "#chosen-node" : null;
  if (news) live.querySelector(news)?.scrollIntoView({ block: "nearest" });
}

function neighbour(from, [dx, dy]) {
  const here = from.getBoundingClientRect();
  let best = null;
  let least = Infinity;
  for (const place of places()) {
    const there = place.getBoundingClientRect();
    const gapX = Math.max(there.left - here.right, here.left - there.right, 0);
    const gapY = Math.max(there.top - here.bottom, here.top - there.bottom, 0);
    const [first, second] = dx + dy > 0 ? [here, there] : [there, here];
    const ahead = dx ? second.left - first.right : second.top - first.bottom;
    const cost = ahead + SIDEWAYS_COST * (dx ? gapY : gapX);
    if (there.width && place !== from && ahead > -2 && cost < least) [best, least] = [place, cost];
  }
  return best;
}

live.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="?"]');
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  follow(link);
});

live.addEventListener("focusin", (event) => {
  if (!event.target.matches(".ground a")) return;
  stop?.setAttribute("tabindex", "-1");
  stop = event.target;
  stop.setAttribute("tabindex", "0");
});

// It listens while the event descends, to see an open menu before keyboard.js closes it.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in STEPS && event.target.matches(".ground a")) {
    event.preventDefault();
    neighbour(event.target, STEPS[event.key])?.focus();
  } else if (event.key === "Escape" && !event.target.closest("input, [role=search]") && !document.querySelector("details.menu[open]")) {
    const back = [...live.querySelectorAll("[data-escape]")].pop() ?? live.querySelector("[rel=up]");
    if (back) follow(back);
  }
}, true);

window.addEventListener("popstate", show);
document.addEventListener("live:updated", keepOneStop);
keepOneStop();
