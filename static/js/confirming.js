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

// A confirmation with data-follows is about the values in data-shown. It cannot be given while the
// form that it follows holds others.
function holdOutdated() {
  for (const form of document.querySelectorAll("[data-follows]")) {
    const shown = new URLSearchParams(form.dataset.shown);
    const fields = document.getElementById(form.dataset.follows).querySelectorAll("input[name]");
    const isOutdated = [...fields].some(({ name, value }) => value !== shown.get(name));
    for (const button of form.querySelectorAll("button")) button.disabled = isOutdated;
    for (const note of form.querySelectorAll("[data-outdated]")) note.hidden = !isOutdated;
  }
}
document.addEventListener("input", holdOutdated);
document.addEventListener("htmx:afterSwap", holdOutdated);

// What was typed into the confirmation goes along when the form that it follows is sent.
document.addEventListener("formdata", ({ target, formData }) => {
  for (const field of document.querySelectorAll("[data-follows] [data-carried]")) {
    if (field.form.dataset.follows === target.id) formData.set(field.name, field.value);
  }
});
