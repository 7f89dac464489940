// Holds what the reader has chosen, keeps the data fresh, and draws the page.
"use strict";

const POLL_INTERVAL = SECOND;
const STALE_AFTER = 2.5 * SECOND; // without an answer, as from a frozen process

const view = {
  data: null,
  run: 0, // when the process started that the view is about
  seen: null, // the start, the time and the headline of the latest data, which may be from before a reload
  outdated: true, // the address may be about something newer than the data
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
  renderDetail(); // first, because it narrows the page
  patch(byId("cards"), cards(data, expanded.has("cards")));
  show(byId("faults"), faults(data, expanded.has("faults"))); // after the cards, whose places it needs
  show(byId("others"), others(data, expanded.has("cards")));
  show(byId("losses"), losses(data, expanded.has("losses")));
  byId("empty").hidden = data.groups.length > 0 || data.for_operators;
  byId("quiet").hidden = data.groups.length > 0 || !data.for_operators;
  byId("timeline").hidden = !data.groups.length;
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
  selected.evicted = !item && !view.outdated;
  if (item) Object.assign(selected, { about: group, item, now: data.now_ms });
  const padding = 2 * parseFloat(getComputedStyle(panel).paddingLeft);
  patch(panel, detail(selected, panel.clientWidth - padding));
}

// noticeRestart lets go of what belonged to an earlier process.
function noticeRestart({ started_ms, now_ms, headline }) {
  if (view.run && view.run !== started_ms) Object.assign(view, { restart: view.restart ?? {}, selected: null, zoomed: null, held: null });
  if (view.seen && view.seen.started_ms !== started_ms) view.restart = { before: view.seen };
  Object.assign(view, { run: started_ms, seen: { started_ms, now_ms, headline } });
  rememberRun(view);
}

// A paused page still needs data once, when it is loaded or given a link.
const wantsData = () => !view.paused || view.outdated;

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
  const linked = view.outdated;
  noticeRestart(data);
  Object.assign(view, { data, offline: "", outdated: false });
  render();
  if (linked) reveal(selectedRow()); // it is what a link is about
}

let nextPoll = null; // a timer, unless a request is out

// poll never has two requests out, so a slow process is not pressed harder. It
// goes on in a background tab, for the sake of the title.
async function poll() {
  clearTimeout(nextPoll);
  nextPoll = null;
  try {
    if (wantsData()) await refresh();
  } finally {
    nextPoll = setTimeout(poll, POLL_INTERVAL);
  }
}

// followAddress draws nothing until there is data as new as the link.
function followAddress() {
  readAddress();
  view.outdated = true;
  if (nextPoll) poll();
}
