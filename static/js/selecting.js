// The box at the head of a job list, or of a group on the map, stands for all the boxes below it.
"use strict";

const HEAD_BOXES = "#pick-all, .group-head > .pick";

function boxesBelow(head) {
  const boxes = (head.closest(".group") ?? document).querySelectorAll("[form=selection]");
  return [...boxes].filter((box) => box !== head);
}

function updateHeadBoxes() {
  for (const head of document.querySelectorAll(HEAD_BOXES)) {
    const boxes = boxesBelow(head);
    const ticked = boxes.filter((box) => box.checked).length;
    head.checked = ticked > 0 && ticked === boxes.length;
    head.indeterminate = ticked > 0 && !head.checked;
  }
}

document.addEventListener("change", ({ target }) => {
  if (target.matches(HEAD_BOXES)) for (const box of boxesBelow(target)) box.checked = target.checked;
  updateHeadBoxes();
});
document.addEventListener("htmx:afterSwap", updateHeadBoxes);
// After Back, the browser restores the ticks only once the page is shown.
addEventListener("pageshow", () => setTimeout(updateHeadBoxes));

// The nodes are sent as one list, since Django takes at most 1,000 fields.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.matches("#selection") && formData.has("nodes")) formData.set("nodes", formData.getAll("nodes").join());
});
