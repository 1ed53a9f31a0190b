// Copying a command.
"use strict";

document.addEventListener("click", async ({ target }) => {
  const source = target.dataset?.copies && document.getElementById(target.dataset.copies);
  if (!source) return;
  getSelection().selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.textContent);
    target.textContent = "Copied";
  } catch {
    target.textContent = "Selected"; // the browser allows no more
  }
});
