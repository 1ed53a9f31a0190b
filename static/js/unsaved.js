// The browser asks before it throws away what was typed into a form with data-unsaved.
"use strict";

for (const [type, state] of [["input", "yes"], ["submit", ""]]) {
  document.addEventListener(type, ({ target }) => {
    const form = target.closest?.("[data-unsaved]");
    if (form) form.dataset.unsaved = state;
  });
}
addEventListener("beforeunload", (event) => {
  if (document.querySelector("[data-unsaved=yes]")) event.preventDefault();
});
