// Keeps a page fresh without disturbing whoever is reading it.
"use strict";

const refresh = () => htmx.trigger(document.body, "refresh");

// The server writes times in this zone.
const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
const zone = `zone=${encodeURIComponent(timeZone)}`;
if (!document.cookie.split("; ").includes(zone)) {
  document.cookie = `${zone}; path=/; max-age=31536000; samesite=lax`;
  if (timeZone !== document.documentElement.dataset.zone) addEventListener("load", refresh);
}

// What the reader has opened or ticked stays so.
Idiomorph.defaults.callbacks.beforeAttributeUpdated = (name, element) =>
  name !== "open" && !(name === "checked" && element.type === "checkbox");

// Selected text does not change until the selection is gone, and stays selected if its row moves.
let selected = [];
document.addEventListener("htmx:beforeSwap", () => {
  const { isCollapsed, anchorNode, anchorOffset, focusNode, focusOffset } = getSelection();
  selected = isCollapsed ? [] : [anchorNode, anchorOffset, focusNode, focusOffset];
});
document.addEventListener("htmx:afterSwap", () => {
  const [anchor, , focus] = selected;
  if (!anchor?.isConnected || !focus.isConnected) return;
  const within = (node, offset) => [node, Math.min(offset, node.length ?? node.childNodes.length)];
  getSelection().setBaseAndExtent(...within(anchor, selected[1]), ...within(focus, selected[3]));
});
// A form, or a log that the reader has scrolled back in.
const isInUse = (node) => node.matches?.(following ? "[data-keep]" : "[data-keep], [data-follow]");
Idiomorph.defaults.callbacks.beforeNodeMorphed = (node) => {
  if (node.nodeType !== Node.TEXT_NODE) return !isInUse(node);
  return !selected.length || !(selected.includes(node) || getSelection().containsNode(node, true));
};

// A log stays at its end, unless the reader has scrolled up.
let following = true;
const follow = () => {
  const log = document.querySelector("[data-follow]");
  if (log && following) log.scrollTop = log.scrollHeight;
  const sign = document.getElementById("following");
  if (sign && !following) sign.textContent = "paused until you scroll to the end";
};
document.addEventListener("htmx:beforeSwap", () => {
  const log = document.querySelector("[data-follow]");
  following = !log || log.scrollHeight - log.scrollTop - log.clientHeight < 30;
});
document.addEventListener("htmx:afterSwap", follow);
follow();

// A poll sends the page's ETag. While the server answers 204, only the ages move on.
const live = document.getElementById("live");
let madeAt = performance.now();
document.addEventListener("htmx:configRequest", ({ target, detail }) => {
  if (target !== live || !live.dataset.etag) return;
  if (detail.triggeringEvent?.type !== "refresh") detail.headers["X-Revision"] = live.dataset.etag;
});
document.addEventListener("htmx:afterRequest", ({ detail: { xhr } }) => {
  const etag = xhr.getResponseHeader("X-Revision");
  if (etag && live) live.dataset.etag = etag;
  if (etag && xhr.status !== 204) madeAt = performance.now();
  if (xhr.status !== 204) return;
  for (const age of document.querySelectorAll("[data-age]")) {
    const seconds = Math.round(Number(age.dataset.age) + (performance.now() - madeAt) / 1000);
    const [min, s] = [Math.floor(seconds / 60), seconds % 60];
    if (seconds > 0 && min < 10) {
      age.textContent = [min && `${min} min`, s && `${s} s`].filter(Boolean).join(" ");
    }
  }
});

// A hidden tab asks for nothing, which also lets the collector back off.
document.addEventListener("htmx:beforeRequest", (event) => {
  if (document.hidden && event.target.id === "live") event.preventDefault();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());

document.addEventListener("htmx:afterRequest", ({ target, detail }) => {
  const { status } = detail.xhr;
  if (status === 0) return; // aborted, or one of the two failures below
  document.getElementById("lost-login").hidden = status !== 401;
  document.getElementById("lost-page").hidden = status !== 403 && status !== 404;
  document.getElementById("lost-server").hidden = status < 405;
  if (target.id === "refresh") setTimeout(refresh, 1500);
});
for (const failure of ["htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(failure, () => (document.getElementById("lost-server").hidden = false));
}

// A menu closes on Escape, and when a click or the focus goes elsewhere. A question leaves it open.
for (const type of ["click", "focusin", "keydown"]) {
  document.addEventListener(type, ({ target, key }) => {
    if (target.closest("dialog")) return;
    for (const menu of document.querySelectorAll(".menu[open]")) {
      if (type === "keydown" ? key !== "Escape" : menu.contains(target)) continue;
      if (type === "keydown") menu.querySelector("summary").focus();
      menu.open = false;
    }
  });
}

// "Mine" and another user's name exclude each other.
document.addEventListener("input", ({ target }) => {
  const { who, user } = target.form?.elements ?? {};
  if (!who || !user) return;
  if (target === user && user.value) who.value = "all";
  if (target.name === "who" && !target.value) user.value = "";
});

document.addEventListener("click", ({ target }) => target.closest("[data-print]") && print());
