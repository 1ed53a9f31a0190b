// A form with data-confirm is sent only once its question is answered.
"use strict";

const question = document.getElementById("question");

// What is sent is copied now, since the page behind the question goes on refreshing.
document.addEventListener("submit", (event) => {
  const { confirm, consequence, verb } = event.target.dataset;
  if (!confirm) return;
  event.preventDefault();
  const hidden = ([name, value]) => Object.assign(document.createElement("input"), { type: "hidden", name, value });
  const part = (selector) => question.querySelector(selector);
  part("form").setAttribute("action", event.target.getAttribute("action") ?? location.href);
  part("[hidden]").replaceChildren(...[...new FormData(event.target, event.submitter)].map(hidden));
  part("h2").textContent = confirm;
  part("p").textContent = consequence;
  part(".primary").textContent = `Yes, ${verb} it`;
  question.showModal();
});

addEventListener("pagehide", () => question.close());

// Back can restore a confirmation from the browser's memory. The server knows if it was answered.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted && document.querySelector("[data-once]")) location.reload();
});
