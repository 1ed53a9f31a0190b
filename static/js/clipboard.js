// Copying a command, and pasting a job script.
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

// What is asked goes into the address, where a script's body would neither fit nor stay secret.
document.addEventListener("paste", (event) => {
  if (event.target.name !== "sbatch") return;
  const lines = event.clipboardData.getData("text").split(/\r\n?|\n/);
  const body = lines.findIndex((line) => /^\s*[^#\s]/.test(line));
  const header = lines.slice(0, body < 1 ? undefined : body).filter((line) => /^\s*#SBATCH/.test(line));
  if (!header.length) return;
  event.preventDefault();
  event.target.setRangeText(header.join("\n"), event.target.selectionStart, event.target.selectionEnd, "end");
  event.target.dispatchEvent(new Event("input", { bubbles: true }));
});
