// A band shows a breaker's state, or the destination in use, over time. Its
// detail lists the changes that began its periods.
"use strict";

const PROBE_SPACING = 28; // pixels
const LISTED_CHANGES = 100;

const BANDS = new Map(Object.entries({
  breaker: {
    title: "Breaker", periods: "periods", changes: "transitions", noun: "transition",
    name: spaced, style: (state) => state, tone: (change) => stateTone(change.to),
  },
  destination: {
    title: "Destination", periods: "destination_periods", changes: "switches", noun: "switch",
    name: (name) => name, style: () => "destination", tone: (change) => (change.reason === "recovered" ? "good" : "unsure"),
  },
}));

function bandRow(kind, group, scale, selected) {
  const band = BANDS.get(kind), present = group[band.periods]?.at(-1);
  if (!present) return null;
  const isSelected = selected?.group === group.key && selected.band === kind;
  return h("button", { key: kind, class: "row band", "data-action": "select", "data-band": kind, "aria-expanded": isSelected },
    h("span", { class: "label" },
      h("span", { class: "what" }, band.title, h("small", null, `${band.name(present.state)} since ${clock(present.start_ms)}`))),
    bandTrack(band, group, scale, isSelected ? selected.open : new Set()));
}

// bandTrack draws the periods, and a line at each change that is open in the detail.
function bandTrack(band, group, scale, open) {
  const marked = group[band.changes].filter((change) => open.has(change.id) && scale.shows(change.start_ms, change.start_ms));
  return track(
    periodMarks(band, group[band.periods] ?? [], scale),
    marked.map((change) => h("i", { key: change.id, class: "marker", css: { left: px(scale.x(change.start_ms)) } })));
}

// periodMarks widens short periods, and thins out probes, or those of a long
// outage would cover the open periods.
function periodMarks(band, periods, scale) {
  const drawn = new Map(); // where each state's last mark ends
  return periods.filter((p) => scale.shows(p.start_ms, p.end_ms)).map((p) => {
    const style = band.style(p.state), name = band.name(p.state);
    const box = extent(scale, p.start_ms, p.end_ms, style === "closed" ? 0 : 7);
    if (box.right < drawn.get(p.state) + (style === "half_open" ? PROBE_SPACING : 2)) return null;
    drawn.set(p.state, box.right);
    const labels = style === "closed" ? [name] : [`${name} · ${lengthOf(p, scale.now)}`, name];
    return mark(`period ${style}`, box, labels, { "data-transition": p.transition });
  });
}

function bandDetail({ band: kind, item: group, open, now }, width) {
  const band = BANDS.get(kind), all = group[band.changes].toReversed();
  if (!all.length) return h("h3", null, `No ${band.noun} is recorded`);
  const listed = all.filter((change, i) => i < LISTED_CHANGES || open.has(change.id));
  const periods = new Map(group[band.periods].map((p) => [p.transition, p]));
  const first = listed.at(-1).start_ms, scale = makeScale({ from: first - (now - first) / 20 - 1, to: now }, width, now);
  return [
    h("div", { class: "alone" }, bandTrack(band, group, scale, open)),
    h("p", { key: "ends", class: "ends" }, h("span", null, clock(scale.from)), h("span", null, clock(now))),
    h("h3", null, "Newest first"),
    listed.map((change) => changeDetail(band, change, periods.get(change.id), open, now)),
    all.length > listed.length && h("p", { class: "hint" }, `${number(all.length - listed.length)} older ones are in the JSON.`),
  ];
}

function changeDetail(band, change, period, open, now) {
  const lasted = `${band.name(change.to)} for ${lengthOf(period, now)}${period.end_ms ? "" : " so far"}`;
  return fold(change.id, open, [
    sign(band.tone(change)),
    h("span", { key: "change", class: "change" },
      h("time", null, clock(change.start_ms, true)),
      h("b", null, `${band.name(change.from)} → ${band.name(change.to)}`),
      h("span", { class: "then" }, `${spaced(change.reason)}; ${lasted}`),
      change.cause && h("span", { class: "message" }, splitCode(change.cause, change.status_code))),
  ], identity(change), table("attributes", attributeRows(change)));
}
