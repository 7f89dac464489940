// A line for each thing that is failing. It is there only if the first cards do not
// tell of them all.
"use strict";

const FIRST_FAULTS = 6;
const FIRST_CARDS = 180; // pixels from the top of the cards, in which one is in sight on any screen

function faults({ failing, now_ms }, expanded) {
  const top = byId("cards").offsetTop;
  const inSight = [...byId("cards").querySelectorAll(".failing")].filter((card) => card.offsetTop - top < FIRST_CARDS);
  return failing.length > inSight.length && [
    failing.slice(0, expanded ? Infinity : FIRST_FAULTS).map((fault) => h("div", { key: keyOf(fault), class: "loss bad" },
      sign("bad"),
      h("p", null, h("b", null, fault.name), fault.since_ms && h("span", { class: "hint" }, ` since ${moment(fault.since_ms, now_ms)}`),
        h("span", { class: "next" }, fault.activity)),
      fault.error && errorLine(fault.error, fault.status_code))),
    failing.length > FIRST_FAULTS && expandButton("faults", expanded, `Show all ${number(failing.length)}`),
  ];
}
