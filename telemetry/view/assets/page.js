// Holds what the reader has chosen, keeps the data fresh, and draws the page.
"use strict";

const POLL_INTERVAL = SECOND;
const STALE_AFTER = 2.5 * SECOND; // without an answer, as from a frozen process

const view = {
  data: null,
  run: 0, // when the process started that the view is about
  restart: null, // { before }, with the last words of the earlier process if they are known
  offline: "", // why the data is stale
  paused: false,
  name: "",
  outcome: "",
  range: "",
  zoomed: null, // a fixed window, which overrides range
  held: null, // the window of a paused view that came from the address
  scale: null, // as last drawn
  extraRows: new Map(), // by group key
  expanded: new Set(), // the lists that are shown in full
  selected: null, // { group, open } and either call or band
  pinned: new Set(), // calls whose rows must not give way to newer ones
};

function render() {
  keepingFocus(() => {
    renderTop(view);
    if (view.data && (!document.hidden || !view.scale)) renderBody();
  });
  for (const filter of FILTERS) {
    const value = filter === "range" && view.zoomed ? "zoomed" : view[filter];
    if (byId(filter).value !== value) byId(filter).value = value;
  }
  writeAddress();
}

function renderBody() {
  const { data, expanded } = view;
  patch(byId("cards"), cards(data, expanded.has("cards")));
  show(byId("others"), others(data, expanded.has("cards")));
  show(byId("losses"), losses(data, expanded.has("losses")));
  byId("empty").hidden = data.groups.length > 0 || data.for_operators;
  byId("quiet").hidden = data.groups.length > 0 || !data.for_operators;
  byId("timeline").hidden = !data.groups.length;
  renderDetail(); // first, because it narrows the timeline
  if (data.groups.length) renderTimeline();
}

function renderTimeline() {
  const { data } = view;
  const groups = filtered(data.groups, view), fixed = view.zoomed ?? view.held;
  const scale = makeScale(fixed ?? liveWindow(view.range, data, groups), Math.max(byId("axis").clientWidth, 1), data.now_ms);
  view.scale = scale;
  const rowOf = (element) => Number(element?.closest("[data-call]")?.dataset.call);
  view.pinned = new Set([view.selected?.call, rowOf(document.activeElement), rowOf(document.querySelector(".call:hover"))]);
  for (const key of view.extraRows.keys()) if (!data.groups.some((g) => g.key === key)) view.extraRows.delete(key);

  for (const [name, value] of Object.entries(gridStyle(scale))) byId("groups").style.setProperty(name, value);
  patch(byId("span"), fixed ? `${duration(scale.to - scale.from)} from ${clock(scale.from, true)}` : `Last ${duration(scale.now - scale.from)}`);
  patch(byId("axis"), axis(scale));
  patch(byId("groups"),
    groups.map((group) => groupSection(group, scale, view)),
    !groups.length && h("p", { class: "hint" }, "Nothing matches these filters. ", h("button", { "data-action": "clear" }, "Clear them")));
}

function renderDetail() {
  const { selected, data } = view, panel = byId("detail");
  panel.hidden = !selected;
  if (!selected) return patch(panel);
  const group = data.groups.find((g) => g.key === selected.group);
  const item = selected.call ? group?.calls.find((call) => call.id === selected.call) : group;
  selected.evicted = !item;
  if (item) Object.assign(selected, { about: group, item, now: data.now_ms });
  const padding = 2 * parseFloat(getComputedStyle(panel).paddingLeft);
  patch(panel, detail(selected, panel.clientWidth - padding));
}

// noticeRestart lets go of what belonged to an earlier process.
function noticeRestart(data) {
  if (view.run && view.run !== data.started_ms) {
    const before = view.data?.started_ms === view.run && { now_ms: view.data.now_ms, headline: view.data.headline };
    Object.assign(view, { restart: { before }, selected: null, zoomed: null, held: null });
  }
  view.run = data.started_ms;
}

// A paused page still needs data once, when it is loaded.
const wantsData = () => !view.paused || !view.data;

function markStale(why) {
  if (!wantsData()) return;
  view.offline = why;
  render();
}

async function refresh() {
  const watchdog = setTimeout(() => markStale(FETCH_FAILURES.TimeoutError), STALE_AFTER);
  let data;
  try {
    data = await fetchData(view.data);
  } catch (error) {
    return markStale(FETCH_FAILURES[error.name] ?? error.message);
  } finally {
    clearTimeout(watchdog);
  }
  if (!wantsData()) return; // it was paused after the request left
  const first = !view.data;
  noticeRestart(data);
  Object.assign(view, { data, offline: "" });
  render();
  if (first) selectedRow()?.scrollIntoView({ block: "nearest" }); // it is what a link is about
}

// poll never has two requests out, so a slow process is not pressed harder. It
// goes on in a background tab, for the sake of the title.
async function poll() {
  try {
    if (wantsData()) await refresh();
  } finally {
    setTimeout(poll, POLL_INTERVAL);
  }
}
