// The time axis: which stretch of time is shown, and where its ticks fall.
"use strict";

const RANGES = new Map([["10s", 10 * SECOND], ["30s", 30 * SECOND], ["1m", MINUTE], ["5m", 5 * MINUTE], ["1h", HOUR]]);
const AUTOMATIC_SPANS = [...[10, 20, 30, 45, 60, 90].map((n) => n * SECOND), ...[2, 3, 5, 10, 15, 30, 60].map((n) => n * MINUTE)];
const TICK_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((n) => n * unit)),
  ...[1, 2, 6, 12].map((n) => n * HOUR),
];
const SHORTEST_SPAN = 4, LONGEST_SPAN = 365 * 24 * HOUR;
const FUTURE = 0.06; // of the axis lies ahead, to show where a wait will end
const TICK_PIXELS = 96;

// makeScale maps the instants of a window to width pixels.
function makeScale({ from, to }, width, now) {
  const x = (at) => ((at - from) / (to - from)) * width;
  return {
    from, to, width, now, x,
    at: (pixel) => from + (pixel / width) * (to - from),
    shows: (start, end = now) => start <= to && end >= from,
  };
}

// liveWindow returns a window that ends just after now.
function liveWindow(range, data, groups) {
  const span = RANGES.get(range) ?? (range === "all" ? keptSpan(data, groups) : automaticSpan(data, groups));
  return { from: data.now_ms - span, to: data.now_ms + span * FUTURE };
}

function keptSpan(data, groups) {
  const starts = groups.flatMap((g) => [g.calls[0], g.transitions[0], g.switches[0]]).map((item) => item?.start_ms ?? data.now_ms);
  return Math.max(SECOND, 1.02 * (data.now_ms - Math.min(...starts)));
}

// automaticSpan reaches back to the start of whatever is failing, and to the
// latest trouble. It grows in steps, so that the picture holds still.
function automaticSpan(data, groups) {
  const faults = data.failing.filter((f) => f.since_ms && groups.some((g) => sameLabel(g, f)));
  const latest = groups.map((g) => g.calls.findLast((c) => c.troubled)?.start_ms).filter(Boolean);
  const from = Math.min(
    Math.max(data.started_ms, data.now_ms - MINUTE),
    latest.length ? Math.max(...latest) : Infinity,
    ...faults.map((f) => f.since_ms),
  );
  const needed = data.now_ms - from;
  return AUTOMATIC_SPANS.find((span) => span >= needed - 1) ?? needed;
}

// around returns a window of about that span, centred on an instant.
function around(middle, span) {
  const half = Math.min(Math.max(span, SHORTEST_SPAN), LONGEST_SPAN) / 2;
  return { from: middle - half, to: middle + half };
}

function callWindow(call, now) {
  const end = call.end_ms ?? Math.max(now, call.attempts.at(-1)?.wait_end_ms ?? 0);
  return around((call.start_ms + end) / 2, (end - call.start_ms) * 1.16);
}

// ticks returns the first round local time in the scale, and the step.
function ticks(scale) {
  const least = ((scale.to - scale.from) * TICK_PIXELS) / scale.width;
  const step = TICK_STEPS.find((s) => s >= least) ?? Math.ceil(least / (24 * HOUR)) * 24 * HOUR;
  const zone = new Date(scale.from).getTimezoneOffset() * MINUTE;
  return { first: Math.ceil((scale.from - zone) / step) * step + zone, step };
}

function axis(scale) {
  const { first, step } = ticks(scale);
  const now = scale.x(scale.now);
  const labels = [];
  for (let at = first; at < Math.min(scale.to, scale.now); at += step) {
    const x = scale.x(at);
    const text = step >= 24 * HOUR ? new Date(at).toLocaleDateString() : clock(at, step < SECOND);
    if (x > 30 && x < Math.min(scale.width - 40, now - 56)) labels.push(h("span", { css: { left: px(x) } }, text));
  }
  if (scale.shows(scale.now)) labels.push(h("b", { css: { left: px(now) } }, "now"));
  return labels;
}

// gridStyle holds the variables from which every track draws its grid lines.
function gridStyle(scale) {
  const { first, step } = ticks(scale);
  return {
    "--grid-start": px(scale.x(first)),
    "--grid-step": px(scale.x(first + step) - scale.x(first)),
    "--now": px(Math.min(Math.max(scale.x(scale.now), -2), scale.width + 2)),
  };
}

const px = (n) => `${n.toFixed(1)}px`;
