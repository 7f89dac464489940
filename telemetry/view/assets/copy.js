// Text with a button that copies it.
"use strict";

const COPIED_FOR = 2 * SECOND;

let lastCopy = null; // { text, result }, for a moment after a click

function copyable(text, what) {
  return h("span", { key: "copyable", class: "copyable" },
    h("code", null, text),
    h("button", { "data-action": "copy", "aria-label": `Copy the ${what}` }, lastCopy?.text === text ? lastCopy.result : "Copy"));
}

async function copy(button) {
  const source = button.previousSibling, text = source.textContent;
  let copied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch { // there is no such API over plain HTTP, except on localhost
    getSelection().selectAllChildren(source);
    copied = document.execCommand("copy");
  }
  const mine = (lastCopy = { text, result: copied ? "Copied" : "Selected" });
  render();
  setTimeout(() => {
    if (lastCopy === mine) lastCopy = null;
    render();
  }, COPIED_FOR);
}
