// Turns clicks, keys and drags into changes of the view, and starts the page.
"use strict";

const LEAST_DRAG = 6; // pixels; anything less is a click

const groupOf = (element) => element.closest("[data-group]").dataset.group;
const toggle = (set, member) => set.delete(member) || set.add(member);
const zoomTo = (zoomed) => Object.assign(view, { zoomed, held: null });

// move scales the window by factor, and shifts it by a share of its span.
function move(factor, shift) {
  if (!view.scale) return;
  const { from, to, now } = view.scale;
  zoomTo(around(Math.min((from + to) / 2 + shift * (to - from), now), (to - from) * factor));
}

function setFilters(changes) {
  Object.assign(view, changes);
  if ("range" in changes) zoomTo(null);
}

const actions = {
  pause: () => Object.assign(view, { paused: !view.paused, held: null }),
  zoomIn: () => move(1 / 2, 0),
  zoomOut: () => move(2, 0),
  earlier: () => move(1, -1 / 4),
  later: () => move(1, 1 / 4),
  reset: () => zoomTo(null),
  zoomToCall: () => zoomTo(callWindow(view.selected.item, view.selected.now)),
  showAll: () => setFilters({ range: "all" }),
  clear: () => setFilters({ name: "", outcome: "" }),
  find: () => byId("name").focus(),
  more: (button) => view.extraRows.set(groupOf(button), (view.extraRows.get(groupOf(button)) ?? 0) + MORE_ROWS),
  fewer: (button) => view.extraRows.delete(groupOf(button)),
  expand: (button) => toggle(view.expanded, button.dataset.list),
  fold: (summary) => toggle(view.selected.open, Number(summary.dataset.id)),
  dismiss: () => rememberRun(Object.assign(view, { restart: null })),
  copy,
  theme: switchTheme,
  select(row, target) {
    const transition = Number(target.closest("[data-transition]")?.dataset.transition);
    const { call, band } = row.dataset;
    holdingStill(row.closest(".row"), () => {
      view.selected = { group: groupOf(row), call: Number(call) || null, band, open: new Set(transition ? [transition] : []) };
      render();
    });
    reveal(selectedRow());
    byId("detail").focus({ preventScroll: true });
    byId("detail").scrollTop = 0;
    byId("detail").querySelector("[open]")?.scrollIntoView({ block: "nearest" });
  },
  close() {
    const row = selectedRow();
    row?.focus({ preventScroll: true });
    holdingStill(row, () => {
      view.selected = null;
      render();
    });
  },
};

function stepRows(by) {
  const rows = [...document.querySelectorAll("button.row")];
  const at = rows.indexOf(document.activeElement);
  rows[at < 0 ? 0 : at + by]?.focus();
}

// A name whose calls all succeeded has no row, only a button that brings them.
const toFirstRow = () => (byId("groups").querySelector("button.row") ?? byId("groups").querySelector("button"))?.focus();

const FILTER_KEYS = new Map(Object.entries({ Enter: toFirstRow, ArrowDown: toFirstRow, Escape: () => byId("name").blur() }));

const KEYS = new Map(Object.entries({
  p: actions.pause, P: actions.pause, "/": actions.find, 0: actions.reset,
  "+": actions.zoomIn, "=": actions.zoomIn, "-": actions.zoomOut,
  ArrowLeft: actions.earlier, ArrowRight: actions.later,
  ArrowUp: () => stepRows(-1), ArrowDown: () => stepRows(1),
  Escape: actions.close,
}));

document.addEventListener("keydown", (event) => {
  const keys = event.target === byId("name") ? FILTER_KEYS : KEYS;
  const choosing = event.target.matches("select") || event.isComposing;
  const scrolling = event.key.startsWith("Arrow") && event.target.closest("#detail");
  if (choosing || scrolling || event.ctrlKey || event.metaKey || event.altKey || !keys.has(event.key)) return;
  event.preventDefault();
  keys.get(event.key)();
  render();
});

// A browser takes what lies under the sheet to be in sight.
document.querySelector("main").addEventListener("focusin", ({ target }) => view.selected && target.matches(":focus-visible") && reveal(target));

let dragged = false; // the click that ends a drag is not meant as one
document.addEventListener("mousedown", () => (dragged = false));

document.addEventListener("click", (event) => {
  const element = event.target.closest("[data-action]");
  if (!element || (dragged && event.detail > 0)) return;
  event.preventDefault(); // or a summary would toggle its details a second time
  actions[element.dataset.action](element, event.target);
  render();
});

byId("timeline").addEventListener("mousedown", (down) => {
  if (down.button !== 0 || !down.target.closest(".track, #axis")) return;
  const brush = byId("brush"), dragging = new AbortController(), { signal } = dragging;
  const { left, right } = byId("axis").getBoundingClientRect();
  const ends = (event) => [down.clientX, Math.min(Math.max(event.clientX, left), right)].sort((a, b) => a - b);
  document.addEventListener("mousemove", (event) => {
    const [from, to] = ends(event);
    brush.hidden = to - from < LEAST_DRAG;
    Object.assign(brush.style, { left: px(from - byId("timeline").getBoundingClientRect().left), width: px(to - from) });
  }, { signal });
  document.addEventListener("mouseup", (event) => {
    dragging.abort();
    if (brush.hidden) return;
    brush.hidden = true;
    dragged = true;
    const [from, to] = ends(event).map((x) => view.scale.at(x - left));
    zoomTo(around((from + to) / 2, to - from));
    render();
  }, { signal });
});

for (const filter of FILTERS) {
  byId(filter).addEventListener("input", (event) => {
    setFilters({ [filter]: event.target.value });
    render();
  });
}
addEventListener("hashchange", followAddress);
addEventListener("resize", render);
document.addEventListener("visibilitychange", render);

recallAll(view);
readAddress();
poll();
