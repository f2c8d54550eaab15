"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

const [tip, dialog] = all("#tip, dialog");

function showView() {
  const target = document.getElementById(location.hash.slice(1));
  const chosen = target?.closest(".view") ?? all(".view")[0];
  for (const view of all(".view")) view.hidden = view !== chosen;
  for (const tab of all("nav a")) tab.setAttribute("aria-current", tab.hash === `#${chosen.id}`);
  target?.scrollIntoView();
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const each of heading.parentNode.cells) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = (rowA, rowB) => {
    const [a, b] = [rowA, rowB].map((row) => row.cells[heading.cellIndex]);
    if (heading.matches(".text")) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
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

// Lights a run wherever it appears, and names every one of `marks`, since they may cover one another.
function pointAt(element, marks) {
  for (const each of all(".lit")) each.classList.remove("lit");
  const run = element?.closest("[data-run]")?.dataset.run;
  for (const each of run ? all(`[data-run="${run}"]`) : marks.slice(0, 1)) each.classList.add("lit");
  tip.hidden = !marks.length;
  if (tip.hidden) return;
  const names = marks.slice(0, 4).map((mark) => mark.getAttribute("aria-label"));
  tip.textContent = [...names, ...(marks.length > 4 ? [`and ${marks.length - 4} more`] : [])].join("\n\n");
  const { left, bottom } = marks[0].getBoundingClientRect();
  tip.style.left = `${Math.min(left, document.documentElement.clientWidth - tip.offsetWidth - 4)}px`;
  tip.style.top = `${scrollY + bottom + 8}px`;
}

function stepFrom(item, items, event) {
  const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
  if (!step) return item;
  event.preventDefault();
  return items.at((items.indexOf(item) + step) % items.length);
}

function moveAlongChart(event) {
  const across = (mark) => mark.transform.baseVal[0].matrix.e;
  const marks = all(".mark", event.currentTarget).sort((a, b) => across(a) - across(b));
  const next = stepFrom(event.target, marks, event);
  for (const mark of marks) mark.tabIndex = mark === next ? 0 : -1; // a chart is one stop for the Tab key
  next.focus();
}

function enlarge(picture) {
  dialog.firstChild.src = picture.src;
  dialog.lastChild.textContent = dialog.firstChild.alt = picture.alt;
  dialog.onkeydown = (event) => enlarge(stepFrom(picture, all("img", picture.closest(".pictures")), event));
  if (!dialog.open) dialog.showModal();
}

function saveChart(link) {
  const text = new XMLSerializer().serializeToString(link.parentNode.querySelector("svg"));
  link.href = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(text)}`;
}

for (const heading of all(".runs th")) heading.onclick = () => sortBy(heading);
for (const button of all(".copy")) button.onclick = () => copyCommand(button);
for (const button of all(".enlarge")) button.onclick = () => enlarge(button.firstChild);
for (const link of all(".save")) link.onclick = link.oncontextmenu = () => saveChart(link);
for (const chart of all(".chart svg")) chart.onkeydown = moveAlongChart;
dialog.onclick = () => dialog.close();
const onlyMarks = (elements) => elements.filter((each) => each.matches(".mark"));
document.onmousemove = ({ target, x, y }) => pointAt(target, onlyMarks(document.elementsFromPoint(x, y)));
document.addEventListener("focusin", ({ target }) => {
  if (target.matches(":focus-visible")) pointAt(target, onlyMarks([target]));
});
onhashchange = showView;
showView();
