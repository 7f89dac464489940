// The panel with everything recorded about one call, or about a band.
"use strict";

function detail(selected, width) {
  const { about: group, item, now } = selected;
  return h("div", { key: `${selected.group} ${selected.call ?? selected.band}` },
    h("header", null,
      h("h2", null, group?.name ?? selected.group),
      h("span", { class: "kind" }, selected.band ?? group?.component),
      h("button", { "data-action": "close", "aria-label": "Close", title: "Close (Esc)" }, "✕")),
    selected.evicted && h("p", { key: "evicted", class: "hint" }, "This is no longer kept.", item && " It is shown as it last was."),
    item && (selected.call ? callDetail(item, selected.open, width, now) : bandDetail(selected, width)));
}

// fold is a part of the panel that opens. The address has the IDs of the open ones.
function fold(id, open, summary, ...body) {
  return h("details", { key: id, open: open.has(id) ? "" : null },
    h("summary", { "data-action": "fold", "data-id": id }, summary), open.has(id) && body);
}

function callDetail(call, open, width, now) {
  const scale = makeScale(callWindow(call, now), width, now);
  return [
    h("p", { class: "outcome" }, badge(callTone(call), outcomeWords(call.outcome)), call.summary),
    message(call.error ?? call.loss_message, call.status_code),
    call.attempts.length > 0 && h("div", { class: "alone" }, track(callMarks(scale, call))),
    h("p", { key: "timing", class: "timing" },
      `${clock(call.start_ms, true)}, for ${lengthOf(call, now)}`,
      h("button", { "data-action": "zoomToCall" }, "Zoom to this call")),
    identity(call),
    call.attempts.length > 0 && h("h3", null, "Attempts"),
    call.attempts.map((a, i) => [
      notKeptBefore(call, i) > 0 && h("p", { key: `gap ${a.span_id}`, class: "hint" }, `${plural(notKeptBefore(call, i), "attempt")} not kept`),
      attemptDetail(a, call, open, now),
    ]),
    h("h3", { key: "attributes" }, "Attributes"),
    table("attributes", attributeRows(call)),
  ];
}

function attemptDetail(a, call, open, now) {
  const tone = { ok: "good", failed: "bad", inflight: "busy" }[attemptKind(a)];
  const curve = a.wait_ms !== a.delay_ms && a.delay_ms && `; the curve gave ${duration(a.delay_ms)}`;
  return fold(a.number, open, [
    sign(tone), h("b", null, `Attempt ${a.number}`), a.destination && ` to ${a.destination}`, ` took ${lengthOf(a, now)}`,
    h("time", null, `+${duration(Math.round(10 * (a.start_ms - call.start_ms)) / 10)}`),
    a.destination && h("span", { key: "address", class: "then" }, a.address),
    a.error && h("span", { key: "error", class: "message" }, splitCode(a.error, a.status_code)),
    a.wait_source && h("span", { key: "wait", class: "then" },
      h("i", { class: `wait ${a.wait_source}` }), `wait ${duration(a.wait_ms)}, chosen by the ${a.wait_source}`,
      a.wait_cut_short ? `; cut short after ${duration(a.wait_end_ms - a.end_ms)}` : curve),
  ], table("attributes", [["span id", a.span_id], ...attributeRows(a)]));
}

const identity = (span) => table("ids", [
  ["trace id", copyable(span.trace_id, "trace id")],
  ["span id", copyable(span.span_id, "span id")],
  span.cause_trace_id && ["caused by trace", copyable(span.cause_trace_id, "id of the trace that caused it")],
  ["sampled", span.sampled ? "yes" : "no, so it is not exported"],
]);

const attributeRows = (span) => Object.entries(span.attributes ?? {}).map(([name, value]) => [name, String(value)]);

function table(kind, rows) {
  return h("dl", { key: kind, class: `table ${kind}` },
    rows.filter(Boolean).map(([name, value]) => h("div", { key: name }, h("dt", null, name), h("dd", null, value))));
}
