// The timeline's body: for each name, all its attempts on one row, its bands,
// and a row for each notable call.
"use strict";

const FIRST_ROWS = 3, MORE_ROWS = 20;

function hasOutcome(call, filter) {
  if (filter === "failed") return OUTCOME_TONES[call.outcome] === "bad" || call.lost > 0;
  return !filter || call.outcome === filter;
}

// filtered returns the groups that the filters leave, with only their matching calls.
function filtered(groups, { name, outcome }) {
  const words = name.toLowerCase().split(/\s+/);
  return groups
    .filter((g) => words.every((word) => g.key.toLowerCase().includes(word)))
    .map((g) => ({ ...g, kept: g.calls, calls: g.calls.filter((call) => hasOutcome(call, outcome)) }))
    .filter((g) => !outcome || g.calls.length);
}

// notable picks up to n calls. It takes the newest of each outcome in turn, so
// that a flood of one does not hide another. Pinned calls always stay.
function notable(calls, n, pinned) {
  const rounds = {};
  const ranked = calls.toReversed().map((call) => {
    const round = (rounds[call.outcome] = (rounds[call.outcome] ?? 0) + 1);
    return { call, rank: round * OUTCOMES.length + OUTCOMES.indexOf(call.outcome) + (call.troubled || !call.end_ms ? 0 : 1e9) };
  }).sort((a, b) => a.rank - b.rank).map(({ call }) => call);
  const chosen = new Set(ranked.slice(0, n));
  for (const call of ranked.slice(n).filter((call) => pinned.has(call.id))) {
    chosen.delete(ranked.slice(0, n).findLast((other) => chosen.has(other) && !pinned.has(other.id)));
    chosen.add(call);
  }
  return calls.filter((call) => chosen.has(call));
}

function groupSection(group, scale, view) {
  const inRange = group.calls.filter((call) => scale.shows(call.start_ms, call.end_ms));
  const extra = view.extraRows.get(group.key) ?? 0;
  // Unless asked for, a quick success is only a mark on the shared row.
  const deservesRow = (call) => view.outcome || extra || call.troubled || (!call.end_ms && scale.now - call.start_ms > SECOND);
  const candidates = group.calls.filter((call) => view.pinned.has(call.id) || (scale.shows(call.start_ms, call.end_ms) && deservesRow(call)));
  const rows = notable(candidates, (view.outcome ? MORE_ROWS : FIRST_ROWS) + extra, view.pinned);
  const hidden = inRange.filter((call) => !rows.includes(call)).length, outside = group.calls.length - inRange.length;
  const fault = view.data.failing.find((f) => sameLabel(f, group));

  return h("section", { key: group.key, class: "group", "aria-label": group.name, "data-group": group.key },
    h("header", null,
      h("h2", null, group.name),
      h("span", { class: "kind" }, group.component),
      fault && h("span", { key: "fault", class: "fault" }, sign("bad"), "failing", fault.since_ms && ` since ${clock(fault.since_ms)}`),
      tally(group),
      h("span", { class: "more" },
        !inRange.length && outside > 0 && h("button", { key: "all", class: "link", "data-action": "showAll" }, `${plural(outside, "call")} outside this range`),
        extra > 0 && h("button", { key: "fewer", class: "link", "data-action": "fewer" }, "Show fewer"),
        hidden > 0 && h("button", { key: "more", class: "link", "data-action": "more" }, `Show more (${number(hidden)})`))),
    hidden > 0 && sharedRow(group, inRange, scale),
    [...BANDS.keys()].map((band) => bandRow(band, group, scale, view.selected)),
    rows.map((call) => callRow(call, scale, view)));
}

function tally(group) {
  const totals = { ...group.totals, running: group.kept.filter((call) => !call.end_ms).length };
  return h("ul", { class: "tally" },
    OUTCOMES.filter((outcome) => totals[outcome]).map((outcome) =>
      h("li", { key: outcome }, h("b", null, number(totals[outcome])), ` ${outcomeWords(outcome)}`)),
    group.lost > 0 && h("li", { key: "lost", class: "lost" }, `${plural(group.lost, "item")} lost`),
    group.evicted_calls > 0 && h("li", { key: "evicted" }, `${number(group.evicted_calls)} older calls no longer kept`));
}

const outcomeWords = (outcome) => (outcome === "running" ? "in progress" : spaced(outcome));

function sharedRow(group, calls, scale) {
  const attempts = calls.flatMap((call) => call.attempts).sort((a, b) => a.start_ms - b.start_ms);
  const unsent = calls.filter((call) => call.failed && !call.attempts_made).sort((a, b) => a.end_ms - b.end_ms);
  // Only an exporter or a listener waits as a whole.
  const waitsAsOne = group.component === "exporter" || group.component === "listener";
  const failed = number(attempts.filter((a) => a.failed).length);
  // Successes are evicted first, and without them a ratio would mislead.
  const thinned = group.totals.ok > group.kept.filter((call) => call.outcome === "ok").length;
  const note = thinned ? `${failed} failed; older ok not kept` : `${failed} of ${number(attempts.length)} failed`;
  return h("div", { key: "shared", class: "row shared" },
    h("span", { class: "label" }, h("span", { class: "what" }, "All attempts", h("small", null, note))),
    track(waitsAsOne && waitMarks(scale, attempts), attemptMarks(scale, attempts, true), unsentMarks(scale, unsent)));
}

function callRow(call, scale, view) {
  const tone = callTone(call);
  // Why items were lost matters more than what the last attempt met.
  const failure = call.loss_message ? { error: call.loss_message }
    : (call.lost && call.error ? call : call.attempts.findLast((a) => a.failed)) ?? call;
  const countdown = !call.end_ms && call.max_attempts && call.attempts.findLast((a) => "remaining" in a);
  return h("button", {
    key: call.id, class: "row call", "data-action": "select", "data-call": call.id,
    "data-outcome": call.outcome, "aria-expanded": view.selected?.call === call.id,
  },
  h("span", { class: "label" },
    sign(tone),
    h("span", { class: "what" }, h("b", { class: tone }, outcomeWords(call.outcome)), h("small", null, call.summary)),
    h("span", { class: "why" }, countdown && meter(call.max_attempts - countdown.remaining, call.max_attempts), errorLine(failure.error, failure.status_code))),
  h("span", { class: "visually-hidden" }, `Started ${clock(call.start_ms)}.`, call.wait_summary && ` Waits ${call.wait_summary}.`),
  scale.shows(call.start_ms, call.end_ms)
    ? track(callMarks(scale, call), ending(scale, call))
    : track(h("i", { key: "outside", class: "caption outside" }, `at ${clock(call.start_ms)}, outside this range`)));
}
