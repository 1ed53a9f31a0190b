// Keeps a page fresh without disturbing whoever is reading it.
"use strict";

const refresh = () => htmx.trigger(document.body, "refresh");

// The server writes times in this zone.
const zone = `zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}`;
if (!document.cookie.split("; ").includes(zone)) {
  document.cookie = `${zone}; path=/; max-age=31536000; samesite=lax`;
  addEventListener("load", refresh);
}

// What the reader has opened stays open.
Idiomorph.defaults.callbacks.beforeAttributeUpdated = (name) => name !== "open";

// Text that changes under a selection would lose it, so it waits until the selection is gone.
Idiomorph.defaults.callbacks.beforeNodeMorphed = (node) => {
  const selection = getSelection();
  return node.nodeType !== Node.TEXT_NODE || selection.isCollapsed || !selection.containsNode(node, true);
};

// A hidden tab asks for nothing, which also lets the collector back off.
document.addEventListener("htmx:beforeRequest", (event) => {
  if (document.hidden && event.target.id === "live") event.preventDefault();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());

document.addEventListener("htmx:afterRequest", ({ target, detail }) => {
  const { status } = detail.xhr;
  if (status === 0) return; // aborted, or one of the two failures below
  document.getElementById("lost-login").hidden = status !== 401;
  document.getElementById("lost-server").hidden = status < 400 || status === 401;
  if (target.id === "refresh") setTimeout(refresh, 1500);
});
for (const failure of ["htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(failure, () => (document.getElementById("lost-server").hidden = false));
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
