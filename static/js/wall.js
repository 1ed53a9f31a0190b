// A wall display stays awake, and a click makes it fill the screen.
"use strict";

const stayAwake = () => document.hidden || navigator.wakeLock?.request().catch(() => {});
document.addEventListener("visibilitychange", stayAwake);
stayAwake();

document.addEventListener("click", () => document.documentElement.requestFullscreen?.().catch(() => {}));
