// Keeps the reader's place while the page is redrawn.
"use strict";

const FOCUSABLE = "button, summary, input, select, a, [tabindex]";

// keepingFocus runs draw. If that moves the focused element, it gets the focus
// back, and if it removes or hides it, the nearest control does.
function keepingFocus(draw) {
  const enclosing = [];
  for (let element = document.activeElement; element && element !== document.body; element = element.parentElement) enclosing.push(element);
  draw();
  const visible = (element) => element.checkVisibility();
  if (!enclosing.length || (document.activeElement !== document.body && visible(document.activeElement))) return;
  for (const element of [...enclosing, document.body]) {
    const next = [element, ...element.querySelectorAll(FOCUSABLE)].find((e) => e.matches(FOCUSABLE) && visible(e));
    if (next) return next.focus({ preventScroll: true });
  }
}

const selectedRow = () => document.querySelector('.row[aria-expanded="true"]');

// holdingStill runs draw, and scrolls so that row stays where it was. The detail
// narrows the page, which makes the cards above the row take more lines.
function holdingStill(row, draw) {
  const before = row?.getBoundingClientRect().top;
  draw();
  if (row?.isConnected) scrollBy(0, row.getBoundingClientRect().top - before);
}

// reveal scrolls an element clear of the toolbar and the sheet, if either covers it.
const reveal = (element) => element?.scrollIntoView({ block: "nearest" });
