// Pointing at something, by mouse or by keyboard: its tip shows, and all of its job lights up.
"use strict";

const tip = document.getElementById("tip");
let pointed = null;

function point(element) {
  pointed = element?.isConnected ? element : null;
  for (const lit of document.querySelectorAll(".lit")) lit.classList.remove("lit");
  for (const id of pointed?.dataset.job?.match(/\d+/g) ?? []) {
    for (const part of document.querySelectorAll(`[data-job~="${id}"]`)) part.classList.add("lit");
  }
  revealRow();
  tip.hidden = !pointed?.matches(".tip");
  if (!tip.hidden) placeTip();
}

// Scrolls the list beside the map, and never the page.
function revealRow() {
  const row = document.querySelector(".scrolls .lit");
  const list = row?.closest(".scrolls");
  if (!row || list.contains(pointed)) return;
  const [inner, outer] = [row.getBoundingClientRect(), list.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > Math.min(outer.bottom, innerHeight)) {
    list.scrollTop += inner.top - outer.top;
  }
}

function placeTip() {
  tip.textContent = pointed.getAttribute("aria-label");
  tip.style.left = "0";
  const box = pointed.getBoundingClientRect();
  const { width, height } = tip.getBoundingClientRect();
  const room = document.documentElement.clientWidth - width - 8;
  tip.style.left = `${Math.max(8, Math.min(room, box.left + box.width / 2 - width / 2))}px`;
  tip.style.top = `${box.top > height + 16 ? box.top - height - 8 : box.bottom + 8}px`;
}

for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    const element = target.closest?.(".tip, [data-job]") ?? null;
    if (element !== pointed) point(element);
  });
}
document.addEventListener("htmx:afterSettle", () => point(pointed));
document.addEventListener("scroll", () => tip.hidden || placeTip(), { passive: true });

// A map or a chart is one stop for Tab; inside it, the arrow keys move.
function nearestInRow(items, from, direction) {
  const centre = (box) => [box.left + box.width / 2, box.top + box.height / 2];
  const origin = from.getBoundingClientRect();
  const [x, y] = centre(origin);
  let best = { distance: Infinity };
  for (const item of items) {
    const [otherX, otherY] = centre(item.getBoundingClientRect());
    const rise = (otherY - y) * direction;
    const distance = rise * 3 + Math.abs(otherX - x);
    if (rise > origin.height / 2 && distance < best.distance) best = { item, distance };
  }
  return best.item;
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") point(null);
  const group = event.target.closest?.("[data-arrows]");
  if (!group || event.altKey || event.ctrlKey || event.metaKey) return;
  const items = [...group.querySelectorAll('[tabindex="-1"]')];
  const at = items.indexOf(event.target);
  const move = {
    ArrowRight: () => items[at + 1],
    ArrowLeft: () => items.at(at < 0 ? -1 : Math.max(0, at - 1)),
    ArrowDown: () => (at < 0 ? items[0] : nearestInRow(items, event.target, 1)),
    ArrowUp: () => (at < 0 ? items.at(-1) : nearestInRow(items, event.target, -1)),
    Home: () => items[0],
    End: () => items.at(-1),
  }[event.key];
  if (!move) return;
  event.preventDefault();
  move()?.focus();
});
