"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function showView(chosen) {
  for (const tab of all("nav button")) {
    tab.setAttribute("aria-pressed", tab === chosen);
    document.getElementById(tab.dataset.view).hidden = tab !== chosen;
  }
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const each of heading.parentNode.cells) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = (rowA, rowB) => {
    const [a, b] = [rowA, rowB].map((row) => row.cells[heading.cellIndex]);
    if (!heading.cellIndex) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.value.replace("∞", "Infinity")));
    // Empty cells stay at the bottom, whichever way the rest go.
    return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * ((x > y) - (x < y));
  };
  body.append(...[...body.rows].sort(compare));
}

async function copyCommand(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Press Ctrl+C"; // a page served over plain HTTP has no clipboard
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

for (const tab of all("nav button")) tab.onclick = () => showView(tab);
for (const heading of all("th")) heading.onclick = () => sortBy(heading);
for (const button of all(".copy")) button.onclick = () => copyCommand(button);
document.onmouseover = ({ target }) => {
  for (const each of all(".lit")) each.classList.remove("lit");
  const run = target.closest("[data-run]")?.dataset.run;
  if (run) for (const each of all(`[data-run="${run}"]`)) each.classList.add("lit");
};
showView(all("nav button")[0]);
