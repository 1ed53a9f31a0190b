// Moves the map through time. The moment is a field of the map's filters, so it gets into the address.
"use strict";

const rewindPart = (name) => document.getElementById(`rewind-${name}`);
let isPlaying = false;
let nextStep;

function goTo(moment) {
  rewindPart("at").value = moment ?? "";
  htmx.trigger("#filters", "submit");
}

function play(isOn) {
  isPlaying = isOn && Boolean(rewindPart("later"));
  clearTimeout(nextStep);
  rewindPart("play")?.setAttribute("aria-pressed", isPlaying);
}

const stepTo = (link) => goTo(new URL(link.href).searchParams.get("at"));

document.addEventListener("click", (event) => {
  const control = event.target.closest("#rewind-earlier, #rewind-later, #rewind-play");
  if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const isPlay = control.id === "rewind-play";
  play(isPlay && !isPlaying);
  if (isPlaying || !isPlay) stepTo(isPlay ? rewindPart("later") : control);
});

// Each step waits for the one before it, so a slow server is never asked for two at once.
document.addEventListener("htmx:afterSettle", () => {
  play(isPlaying);
  if (isPlaying) nextStep = setTimeout(() => stepTo(rewindPart("later")), 600);
});
for (const failure of ["htmx:sendError", "htmx:timeout", "htmx:responseError"]) {
  document.addEventListener(failure, () => play(false));
}

document.addEventListener("input", ({ target }) => {
  if (target.id === "rewind-at") play(false);
  if (target.id !== "rewind-slider") return;
  play(false);
  // While it is dragged, the field tells where it is. Swedish writes times as ISO 8601 does.
  const isPast = Number(target.value) < Number(target.dataset.now) - 60;
  rewindPart("at").value = isPast ? new Date(target.value * 1000).toLocaleString("sv") : "";
});
document.addEventListener("change", ({ target }) => {
  if (target.matches("#rewind select")) htmx.trigger("#filters", "submit");
  if (target.id === "rewind-slider") goTo(rewindPart("at").value && new Date(target.value * 1000).toISOString());
});

// The past does not change, and a refresh must not move what is being dragged or typed.
document.addEventListener("htmx:beforeRequest", (event) => {
  const isHeld = document.querySelector("#rewind.past, #rewind-slider:active, #rewind-at:focus");
  const isPoll = !event.detail.requestConfig.triggeringEvent?.type?.startsWith("refresh");
  if (event.target.id === "live" && isHeld && isPoll) event.preventDefault();
});
