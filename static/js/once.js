// A form with data-once is sent once, however often its button is clicked.
"use strict";

document.addEventListener("submit", (event) => {
  const { dataset } = event.target;
  if (dataset.once === "sent") event.preventDefault();
  else if ("once" in dataset) dataset.once = "sent";
});

// Back can show the page again as it was left.
addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("[data-once]")) form.dataset.once = "";
});
