// Logs, the editor, and the form of a person's own script.
"use strict";

// A page that only waited for an answer gives its place in the history to the next.
document.addEventListener("moveOn", ({ detail }) => location.replace(detail.url));

// A marked line is brought into view once, and then left to the reader.
let shownMark = null;
function showMark() {
  const mark = document.getElementById("marked");
  if (!mark || mark.textContent === shownMark) return;
  shownMark = mark.textContent;
  const log = mark.closest("pre");
  log.scrollTop = mark.offsetTop - log.clientHeight / 2;
  if (new URLSearchParams(location.search).has("at")) log.scrollIntoView({ block: "nearest" });
}

// A preview that lacks a worker's answer asks again.
let asking;
function askAgain() {
  clearTimeout(asking);
  const form = document.querySelector("[data-pending]")?.closest("form");
  if (form) asking = setTimeout(() => htmx.trigger(form, "again"), 600);
}

for (const type of ["DOMContentLoaded", "htmx:afterSettle"]) {
  document.addEventListener(type, () => (showMark(), askAgain()));
}

document.addEventListener("change", ({ target }) => {
  if (target.dataset?.presses) document.getElementById(target.dataset.presses).click();
});

// The address changes while a form is typed in, and the editor must lead back to the latest.
document.addEventListener("click", ({ target }) => {
  if (!target.matches?.("[data-comes-back]")) return;
  const url = new URL(target.href);
  url.searchParams.set("back", location.pathname + location.search);
  target.href = url;
});
