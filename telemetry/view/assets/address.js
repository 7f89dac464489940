// Keeps the whole view in the address, so that a reload or a link shows the same.
"use strict";

const FILTERS = ["name", "outcome", "range"];
const EXPANDABLE = ["faults", "cards", "losses"];

const windowText = (w) => w && `${w.from.toFixed(2)}_${w.to.toFixed(2)}`;

function parseWindow(text) {
  const [from, to] = (text ?? "").split("_").map(Number);
  return from > 0 && to > from && !isNaN(new Date(to)) ? around((from + to) / 2, to - from) : null;
}

function writeAddress() {
  const { selected, paused, zoomed } = view;
  const fields = [
    ...FILTERS.map((filter) => [filter, view[filter]]),
    ["zoom", windowText(zoomed)],
    ["paused", paused && ((!zoomed && windowText(view.held ?? view.scale)) || "yes")],
    ["group", selected?.group], ["call", selected?.call], ["band", selected?.band],
    ...[...(selected?.open ?? [])].map((id) => ["open", id]),
    ...[...view.extraRows].map(([group, rows]) => ["more", `${rows}_${group}`]),
    ...[...view.expanded].map((list) => ["all", list]),
    ["run", (selected || paused || zoomed) && view.run], // IDs and times mean nothing to another process
  ];
  const query = new URLSearchParams(fields.filter(([, value]) => value));
  const hash = query.size ? `#${query}` : "";
  if (hash === location.hash) return;
  try {
    history.replaceState(null, "", location.href.split("#")[0] + hash);
  } catch {
    // Browsers limit how often it may change. The next redraw tries again.
  }
}

// readAddress ignores whatever it cannot use.
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const option = (filter) => {
    const value = given.get(filter)?.trim().toLowerCase();
    return [...byId(filter).options].some((o) => o.value === value && !o.hidden) ? value : "";
  };
  const more = given.getAll("more").map((text) => text.match(/^(\d{1,5})_(.*)$/)).filter(Boolean);
  Object.assign(view, {
    name: given.get("name") ?? "", outcome: option("outcome"), range: option("range"),
    zoomed: parseWindow(given.get("zoom")),
    paused: given.has("paused"),
    held: parseWindow(given.get("paused")),
    selected: parseSelection(given),
    extraRows: new Map(more.map(([, rows, group]) => [group, Number(rows)])),
    expanded: new Set(EXPANDABLE.filter((list) => given.getAll("all").includes(list))),
    run: Number(given.get("run")) || view.run,
  });
}

function parseSelection(given) {
  const group = given.get("group"), call = Number(given.get("call")), band = given.get("band");
  const open = new Set(given.getAll("open").map(Number));
  if (group && call) return { group, call, open };
  return group && BANDS.has(band) ? { group, band, open } : null;
}
