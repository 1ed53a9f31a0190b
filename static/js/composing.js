// After Back, the browser may put back text that is newer than the preview.
"use strict";

addEventListener("pageshow", ({ persisted }) => {
  const isBack = persisted || performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (isBack) setTimeout(() => htmx.trigger(document.body, "restored"));
});
