// The search box: / goes to it, the arrow keys go through its suggestions, and Escape leaves.
"use strict";

const searchForm = document.getElementById("search");

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox], [type=radio]), textarea");
  if (!searchForm || event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  searchForm.q.focus();
  searchForm.q.select();
});

searchForm?.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return event.target.blur();
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const stops = [searchForm.q, ...searchForm.querySelectorAll("a")];
  stops.at((stops.indexOf(event.target) + step) % stops.length).focus();
});

// Safari gives a clicked link no focus, which would close the suggestions before the click.
document.getElementById("suggestions")?.addEventListener("mousedown", (event) => event.preventDefault());
