// Folds the rows of a tree table. Rows come parents first, each with its depth; the arrow keys walk them.
const folded = new Set();
const rows = () => [...document.querySelectorAll("table.tree tr[data-depth]")];
const depth = (row) => Number(row.dataset.depth);

function draw() {
  let hideBelow = Infinity;
  for (const row of rows()) {
    row.hidden = depth(row) > hideBelow;
    if (!row.hidden) hideBelow = folded.has(row.id) ? depth(row) : Infinity;
    row.querySelector(".fold")?.setAttribute("aria-expanded", String(!folded.has(row.id)));
  }
}

function setFolded(row, fold) {
  if (fold) folded.add(row.id);
  else folded.delete(row.id);
  draw();
}

function onKey(event) {
  const row = event.target.closest("table.tree tr[data-depth]");
  if (!row || !event.key.startsWith("Arrow") || event.altKey) return;
  event.preventDefault();
  const shown = rows().filter((each) => !each.hidden);
  const index = shown.indexOf(row);
  const focus = (target) => target?.querySelector("a").focus();
  const open = row.querySelector(".fold") !== null && !folded.has(row.id);
  if (event.key === "ArrowDown") focus(shown[index + 1]);
  else if (event.key === "ArrowUp") focus(shown[index - 1]);
  else if (event.key === "ArrowRight") setFolded(row, false);
  else if (open) setFolded(row, true);
  else focus(shown.slice(0, index).findLast((each) => depth(each) < depth(row)));
}

export function startTree() {
  document.addEventListener("live:updated", draw);
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", (event) => {
    const row = event.target.closest(".fold")?.closest("tr");
    if (row) setFolded(row, !folded.has(row.id));
  });
}
