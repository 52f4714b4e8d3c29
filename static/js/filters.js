// A filter form applies as it is edited. The URL holds the filters, so a view can be reloaded and shared.
import { refresh } from "./live.js";

const TYPING_PAUSE_MS = 250;

function apply(form) {
  const filled = [...new FormData(form)].filter(([, value]) => value !== "");
  const query = new URLSearchParams(filled).toString();
  history.replaceState(null, "", query ? `?${query}` : location.pathname);
  refresh();
}

export function startFilters() {
  for (const form of document.querySelectorAll("form.filters")) {
    let timer;
    form.addEventListener("input", (event) => {
      clearTimeout(timer);
      timer = setTimeout(() => apply(form), event.target.matches("select") ? 0 : TYPING_PAUSE_MS);
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      apply(form);
    });
  }
}
