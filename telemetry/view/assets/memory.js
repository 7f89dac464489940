// What outlasts a reload but does not belong in a link: the theme, and what this tab
// knows of the process.
"use strict";

const THEME_KEY = "holdfast theme", RUN_KEY = `holdfast run ${location.pathname}`;

// A browser may forbid storage, and the page then works without it.
function recall(storage, key) {
  try {
    return JSON.parse(window[storage].getItem(key));
  } catch {
    return null;
  }
}

function remember(storage, key, value) {
  try {
    window[storage].setItem(key, JSON.stringify(value));
  } catch { // as above
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  remember("localStorage", THEME_KEY, style.colorScheme);
}

const rememberRun = ({ seen, restart }) => remember("sessionStorage", RUN_KEY, { seen, restart });

function recallAll(view) {
  document.documentElement.style.colorScheme = recall("localStorage", THEME_KEY) ?? "";
  const { seen = null, restart = null } = recall("sessionStorage", RUN_KEY) ?? {};
  Object.assign(view, { seen, restart });
}
