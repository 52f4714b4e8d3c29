// A secret that is shown once has a button that copies it.
async function copy(button) {
  const input = document.getElementById(button.dataset.copy);
  input.select();
  // Browsers offer the clipboard only over HTTPS and on loopback, and may refuse. The text is then left selected.
  const copied = await navigator.clipboard?.writeText(input.value).then(() => true, () => false);
  button.lastElementChild.textContent = copied ? "Copied" : "Press Ctrl+C";
  document.getElementById("announcer").textContent = copied ? "Copied" : "Selected";
}

export function startCopy() {
  for (const button of document.querySelectorAll("button[data-copy]")) {
    button.addEventListener("click", () => copy(button));
  }
}
