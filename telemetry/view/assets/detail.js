// The panel with everything recorded about one call, or about a breaker.
"use strict";

const LISTED_TRANSITIONS = 100;

function detail(selected, width, now) {
  const { about: group, item } = selected;
  return h("div", { key: `${selected.group} ${selected.call}` },
    h("header", null,
      h("h2", null, group.name),
      h("span", { class: "kind" }, selected.call ? group.component : "breaker"),
      h("button", { "data-action": "close", "aria-label": "Close", title: "Close (Esc)" }, "✕")),
    selected.evicted && h("p", { key: "evicted", class: "hint" }, "The recorder no longer keeps this. It is shown as it last was."),
    selected.call ? callDetail(item, width, now) : breakerDetail(group, selected.transition));
}

function callDetail(call, width, now) {
  const scale = makeScale(callWindow(call, now), width, now);
  return [
    h("p", { class: "outcome" }, badge(callTone(call), outcomeWords(call.outcome)), call.summary),
    call.error && h("p", { key: "error", class: "message" }, call.error),
    call.attempts.length > 0 && h("div", { class: "alone" }, track(callMarks(scale, call))),
    h("p", { key: "timing", class: "timing" },
      `${clock(call.start_ms, true)}, for ${lengthOf(call, now)}`,
      h("button", { "data-action": "zoomToCall" }, "Zoom to this call")),
    table("ids", identity(call)),
    call.attempts.length > 0 && h("h3", null, "Attempts"),
    call.attempts.map((a, i) => [
      notKeptBefore(call, i) > 0 && h("p", { key: `gap ${a.span_id}`, class: "hint" }, `${plural(notKeptBefore(call, i), "attempt")} not kept`),
      attemptDetail(a, call, now),
    ]),
    h("h3", { key: "attributes" }, "Attributes"),
    table("attributes", attributeRows(call)),
  ];
}

function attemptDetail(a, call, now) {
  const tone = { ok: "good", failed: "bad", inflight: "busy" }[attemptKind(a)];
  const curve = a.wait_ms !== a.delay_ms && a.delay_ms && `; the curve gave ${duration(a.delay_ms)}`;
  return h("details", { key: a.span_id },
    h("summary", null,
      sign(tone), h("b", null, `Attempt ${a.number}`), ` took ${lengthOf(a, now)}`,
      h("time", null, `+${duration(Math.round(10 * (a.start_ms - call.start_ms)) / 10)}`),
      a.error && h("span", { key: "error", class: "message" }, a.error),
      a.wait_source && h("span", { key: "wait", class: "then" },
        h("i", { class: `wait ${a.wait_source}` }), `wait ${duration(a.wait_ms)}, chosen by the ${a.wait_source}`, curve)),
    table("attributes", [["span id", a.span_id], ...attributeRows(a)]));
}

function breakerDetail(group, opened) {
  const all = group.transitions.toReversed();
  const listed = all.filter((t, i) => i < LISTED_TRANSITIONS || t.id === opened);
  return [
    h("h3", null, all.length ? "Transitions, newest first" : "No transition is recorded"),
    listed.map((t) => h("details", { key: t.id, open: t.id === opened ? "" : null },
      h("summary", null,
        sign(stateTone(t.to)), h("b", null, `${spaced(t.from)} → ${spaced(t.to)}`), ` ${spaced(t.reason)}`,
        h("time", null, clock(t.start_ms, true))),
      table("ids", [...identity(t), t.cause_trace_id && ["caused by trace", t.cause_trace_id]]),
      table("attributes", attributeRows(t)))),
    all.length > listed.length && h("p", { class: "hint" }, `${number(all.length - listed.length)} older ones are in the JSON.`),
  ];
}

const identity = (span) => [
  ["trace id", span.trace_id],
  ["span id", span.span_id],
  ["sampled", span.sampled ? "yes" : "no, so it is not exported"],
];

const attributeRows = (span) => Object.entries(span.attributes ?? {});

function table(kind, rows) {
  return h("dl", { key: kind, class: `table ${kind}` },
    rows.filter(Boolean).map(([name, value]) => h("div", { key: name }, h("dt", null, name), h("dd", null, String(value)))));
}
