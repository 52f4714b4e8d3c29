// Suggests under the frame's search box. Up and Down walk the suggestions, and Esc closes them.
const TYPING_PAUSE_MS = 150;

export function startSearch() {
  const input = document.getElementById("search");
  if (!input) return;
  const form = input.form;
  const list = document.getElementById("suggestions");
  let timer;
  let asking;
  // Where Esc goes back to.
  let cameFrom = null;

  function close() {
    clearTimeout(timer);
    asking?.abort();
    list.hidden = true;
  }

  async function suggest() {
    if (!input.value.trim()) return close();
    asking?.abort();
    asking = new AbortController();
    const options = { headers: { "HX-Request": "true" }, signal: asking.signal };
    try {
      const response = await fetch(`${form.action}?${new URLSearchParams({ q: input.value })}`, options);
      // The session has expired, and the page leads to sign-in.
      if (response.headers.has("HX-Redirect")) return location.reload();
      if (!response.ok) throw new Error(response.statusText);
      list.innerHTML = await response.text();
    } catch (error) {
      if (error.name === "AbortError") return;
      list.replaceChildren(document.getElementById("search-failed").content.cloneNode(true));
    }
    list.hidden = false;
    const count = list.querySelectorAll("a").length;
    const words = count ? `${count} suggestion${count > 1 ? "s" : ""}` : list.querySelector("h2").textContent;
    document.getElementById("announcer").textContent = words;
  }

  function walk(step) {
    if (list.hidden) return suggest();
    const stops = [input, ...list.querySelectorAll("a")];
    stops.at((stops.indexOf(document.activeElement) + step) % stops.length).focus();
  }

  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(suggest, TYPING_PAUSE_MS);
  });
  form.addEventListener("focusin", (event) => {
    if (!form.contains(event.relatedTarget)) cameFrom = event.relatedTarget;
  });
  form.addEventListener("focusout", (event) => {
    if (!form.contains(event.relatedTarget)) close();
  });
  // Safari does not focus a link that is clicked, so the list would close under the pointer.
  list.addEventListener("mousedown", (event) => event.preventDefault());
  list.addEventListener("click", (event) => event.target.closest("a") && close());
  form.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      walk(step);
    } else if (event.key === "Escape") {
      event.preventDefault();
      const back = list.hidden ? (cameFrom ?? document.getElementById("main")) : input;
      back.focus({ preventScroll: true });
      close();
    } else if (event.key.length === 1 || event.key === "Backspace") {
      input.focus();
    }
  });
}
