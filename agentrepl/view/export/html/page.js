// Folding is the browser's own. This adds the cursor, which is the focus.
const stops = [...document.querySelectorAll(".stop")];
const box = (stop) => stop.getBoundingClientRect();

function isShown(stop) {
  const around = stop.closest(".body");
  return !around || (around.parentElement.open && isShown(around.parentElement));
}

// An open row reaches to its end, or to the first item nested in it.
function bottomOf(stop) {
  if (!stop.parentElement.open) return box(stop).bottom;
  const inner = stop.nextElementSibling.querySelector(".stop");
  return inner ? box(inner).top : box(stop.parentElement).bottom;
}

function move(step) {
  const current = document.activeElement.closest(".stop");
  let next;
  if (current && bottomOf(current) > 0 && box(current).top < innerHeight) {
    const unseen = step > 0 ? bottomOf(current) - innerHeight : -box(current).top;
    if (unseen > 1) return scrollBy(0, step * Math.min(unseen + 16, innerHeight / 3));
    let index = stops.indexOf(current) + step;
    while (stops[index] && !isShown(stops[index])) index += step;
    next = stops[index];
  } else {
    // By section first: measuring a row would lay out all of the section that it is in.
    const section = [...document.querySelectorAll("section")].find((each) => box(each).bottom > 0);
    next = stops.find((stop) => section.contains(stop) && isShown(stop) && bottomOf(stop) > 0);
    next ??= section?.nextElementSibling?.querySelector(".stop");
  }
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  move(step);
});

// Selecting a command, to copy it, does not fold its row.
addEventListener("click", (event) => {
  const summary = event.target.closest("summary");
  const selection = getSelection();
  const isSelecting = !selection.isCollapsed && summary?.contains(selection.anchorNode);
  if (event.detail === 1 && isSelecting) event.preventDefault();
});

document.getElementById("keys").hidden = false;
