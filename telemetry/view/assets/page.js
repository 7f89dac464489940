// Holds what the reader has chosen, keeps the data fresh, and draws the page.
"use strict";

const POLL_INTERVAL = SECOND;

const view = {
  data: null,
  paused: false,
  offline: "", // why the last fetch failed
  name: "",
  outcome: "",
  range: "",
  zoomed: null, // a fixed window, which overrides range
  scale: null, // as last drawn
  extraRows: new Map(), // by group key
  selected: null, // { group, call } or, for a breaker, { group, transition }
  pinned: new Set(), // calls whose rows must not give way to newer ones
};

function render() {
  renderTop();
  const { data } = view;
  if (!data) return;
  patch(byId("cards"), cards(data));
  byId("empty").hidden = data.groups.length > 0 || data.for_operators;
  byId("quiet").hidden = data.groups.length > 0 || !data.for_operators;
  byId("timeline").hidden = !data.groups.length;
  renderDetail(); // first, because it narrows the timeline
  if (data.groups.length) renderTimeline();
}

function renderTop() {
  const { data, paused, offline } = view;
  patch(byId("pause"), paused ? "Resume" : "Pause");
  byId("offline").hidden = !offline;
  patch(byId("offline"), `The process does not answer (${offline}). `, data && `This is how things stood at ${clock(data.now_ms)}.`);
  if (!data) return;

  const idle = !data.groups.length && !data.statuses.length;
  const tone = data.failing.length ? "bad" : data.lost ? "unsure" : idle ? "idle" : "good";
  byId("headline").className = tone;
  patch(byId("headline"), sign(tone), h("span", { title: data.headline }, data.headline));
  byId("clock").className = paused || offline ? "still" : "live";
  patch(byId("clock"), paused ? "Paused" : offline ? "Offline" : "Live", h("time", null, ` · ${clock(data.now_ms)}`));
  // Unlike the headline, this changes rarely enough to be read aloud.
  const summary = data.failing.length ? `${data.failing.length} failing` : "nothing failing";
  patch(byId("announcement"), summary);
  document.title = `holdfast: ${summary}`;
}

function renderTimeline() {
  const { data } = view;
  const groups = filtered(data.groups, view);
  const scale = makeScale(view.zoomed ?? liveWindow(view.range, data, groups), Math.max(byId("axis").clientWidth, 1), data.now_ms);
  view.scale = scale;
  const rowOf = (element) => Number(element?.closest("[data-call]")?.dataset.call);
  view.pinned = new Set([view.selected?.call, rowOf(document.activeElement), rowOf(document.querySelector(".call:hover"))]);
  for (const key of view.extraRows.keys()) if (!data.groups.some((g) => g.key === key)) view.extraRows.delete(key);

  for (const [name, value] of Object.entries(gridStyle(scale))) byId("groups").style.setProperty(name, value);
  patch(byId("span"), view.zoomed ? `${duration(scale.to - scale.from)} from ${clock(scale.from, true)}` : `Last ${duration(scale.now - scale.from)}`);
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
  patch(panel, detail(selected, panel.clientWidth - padding, selected.now));
}

async function refresh() {
  let data;
  try {
    data = await fetchData(view.data);
  } catch (error) {
    view.offline = error.message;
    return renderTop();
  }
  if (view.paused) return; // since the request left
  if (data.started_ms !== view.data?.started_ms) view.selected = null; // another process, other IDs
  Object.assign(view, { data, offline: "" });
  render();
}

// poll never has two requests out, so a slow process is not pressed harder.
async function poll() {
  try {
    if (!view.paused && !(document.hidden && view.data)) await refresh();
  } finally {
    setTimeout(poll, POLL_INTERVAL);
  }
}
