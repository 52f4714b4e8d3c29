// Keeps #live current. The other half of the protocol is dashboard/pages.py.
const POLL_MS = 5000;
const MISSES_UNTIL_STALE = 3;
const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

const byId = (id) => document.getElementById(id);
let answers = 0;
let misses = 0;
let paused = false;
let gone = false;
// Times are the server's, so that a wrong clock in the browser changes no age.
let clockOffset = 0;
let reportedAt = null;

// Words a duration as `span` in dashboard/templatetags/pumice.py does.
function span(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const index = UNITS.findIndex(([, size]) => whole >= size);
  if (index < 0 || index === UNITS.length - 1) return `${whole}s`;
  const [[unit, size], [nextUnit, nextSize]] = UNITS.slice(index);
  return `${Math.floor(whole / size)}${unit} ${Math.floor((whole % size) / nextSize)}${nextUnit}`;
}

function setTimes(now, reported) {
  clockOffset = Number(now) - Date.now() / 1000;
  reportedAt = reported ? Number(reported) : null;
}

function tick() {
  const now = Date.now() / 1000 + clockOffset;
  for (const time of document.querySelectorAll("time[data-since]")) {
    time.textContent = span(now - Date.parse(time.dateTime) / 1000);
  }
  for (const time of document.querySelectorAll("time[data-until]")) {
    time.textContent = span(Date.parse(time.dateTime) / 1000 - now);
  }
  const offline = !gone && misses >= MISSES_UNTIL_STALE;
  const silent = byId("scheduler-silent") !== null;
  const state = paused ? "Paused" : offline || gone || silent ? "Stale" : "Live";
  byId("offline").hidden = !offline;
  byId("gone").hidden = !gone;
  byId("freshness").dataset.state = state;
  byId("freshness-state").textContent = state;
  const unreported = silent ? "no data yet" : "";
  byId("freshness-age").textContent = reportedAt === null ? unreported : `${span(now - reportedAt)} old`;
}

export function refresh() {
  const live = byId("live");
  return htmx.ajax("GET", location.pathname + location.search, {
    source: live,
    target: live,
    swap: "innerMorph",
    headers: { "Pumice-Version": live.dataset.version },
  });
}

async function poll() {
  if (paused || document.hidden) return;
  // Counted as missed unless it is answered, which covers refusals, errors and requests that hang.
  const before = answers;
  await refresh();
  if (answers === before) misses += 1;
  tick();
}

function onResponse(event) {
  const { status, headers } = event.detail.ctx.response;
  if (headers.has("HX-Redirect")) return;
  gone = status === 403 || status === 404;
  if (status >= 400 || !headers.has("Pumice-Version")) {
    // An error page, perhaps a proxy's, must not replace the data.
    event.preventDefault();
    return;
  }
  answers += 1;
  misses = 0;
  byId("live").dataset.version = headers.get("Pumice-Version");
  setTimes(headers.get("Pumice-Now"), headers.get("Pumice-Reported"));
}

export function startLive() {
  const live = byId("live");
  setTimes(live.dataset.now, live.dataset.reported);
  live.addEventListener("htmx:after:request", onResponse);
  live.addEventListener("htmx:finally:request", () => {
    tick();
    document.dispatchEvent(new Event("live:updated"));
  });
  byId("pause").addEventListener("click", (event) => {
    paused = !paused;
    event.currentTarget.setAttribute("aria-pressed", String(paused));
    byId("announcer").textContent = paused ? "Updates paused" : "Updates resumed";
    poll();
    tick();
  });
  byId("retry").addEventListener("click", refresh);
  document.addEventListener("visibilitychange", poll);
  setInterval(poll, POLL_MS);
  setInterval(tick, 1000);
  tick();
}
