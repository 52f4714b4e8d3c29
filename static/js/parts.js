// <live-part src>: a part that takes the engine time to answer, so the page comes without it. It is asked for again
// with the page's updates, but at most `every` so many seconds; or, if it names a `form`, with that as it is edited.
// The other half of the protocol is `render_part` in dashboard/pages.py.
const TYPING_PAUSE_MS = 400;
// The engine answers one question at a time, so an open page takes only so much of it unasked.
const SHARE_OF_TIME = 0.1;
const LONGEST_REST_MS = 30_000;
const FAILED = "Pumice did not answer, so this may be out of date.";

class LivePart extends HTMLElement {
  #version = "";
  #dueAt = 0;
  #busy = false;
  #again = false;
  #failed = false;
  #timer;
  #listeners;

  connectedCallback() {
    this.#listeners = new AbortController();
    const options = { signal: this.#listeners.signal };
    this.addEventListener("htmx:after:request", (event) => this.#onResponse(event), options);
    // These requests are not those of the live region around it, or of another part.
    for (const name of ["htmx:after:request", "htmx:finally:request"]) {
      this.addEventListener(name, (event) => event.stopPropagation(), options);
    }
    if (this.#form) this.#form.addEventListener("input", () => this.#soon(TYPING_PAUSE_MS), options);
    else document.addEventListener("live:updated", () => this.#due && this.#soon(0), options);
    if (!this.#form || this.hasAttribute("at-once")) this.#soon(0);
  }

  disconnectedCallback() {
    this.#listeners.abort();
    clearTimeout(this.#timer);
  }

  get #form() {
    return document.getElementById(this.getAttribute("form"));
  }

  get #due() {
    return !this.#busy && (!this.#version || Date.now() >= this.#dueAt);
  }

  #soon(delay) {
    clearTimeout(this.#timer);
    if (this.#form) this.ariaBusy = "true";
    this.#timer = setTimeout(() => this.#ask(), delay);
  }

  async #ask() {
    this.#again = this.#busy;
    if (this.#busy) return;
    this.#busy = true;
    const began = Date.now();
    this.#failed = true;
    await htmx.ajax(this.#form ? "POST" : "GET", this.getAttribute("src"), {
      source: this,
      target: this,
      swap: "innerMorph",
      headers: { "Pumice-Version": this.#version },
      values: this.#form ? Object.fromEntries(new FormData(this.#form)) : {},
    });
    this.#busy = false;
    const rest = Math.min((Date.now() - began) / SHARE_OF_TIME, LONGEST_REST_MS);
    this.#dueAt = began + Math.max(this.getAttribute("every") * 1000, rest);
    this.#showFailure();
    if (this.#again) this.#ask();
    else this.ariaBusy = null;
  }

  #onResponse(event) {
    const { status, headers } = event.detail.ctx.response;
    if (headers.has("HX-Redirect")) return;
    // An error page, perhaps a proxy's, must not replace the answer.
    if (status >= 400 || !headers.has("Pumice-Part")) return event.preventDefault();
    this.#failed = false;
    this.#version = headers.get("Pumice-Part");
  }

  #showFailure() {
    this.querySelector(":scope > .part-failed")?.remove();
    if (!this.#failed) return;
    const note = Object.assign(document.createElement("p"), { className: "part-failed", textContent: FAILED });
    const retry = Object.assign(document.createElement("button"), { className: "button", type: "button", textContent: "Retry" });
    retry.addEventListener("click", () => this.#soon(0));
    note.append(retry);
    this.prepend(note);
  }
}

export function startParts() {
  customElements.define("live-part", LivePart);
}
