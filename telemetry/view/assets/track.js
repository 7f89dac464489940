// Draws attempts and waits along a scale. A track has at most
// a mark for every few pixels, however many spans it covers.
"use strict";

const LEAST_ATTEMPT = 5; // pixels, so that the shortest attempt still shows
const CHARACTER = 5.8; // pixels, a little over the labels' average

// extent returns the pixels between two instants, clipped to the scale.
function extent(scale, start, end = scale.now, least = 0) {
  const left = Math.max(scale.x(start), -2);
  return { left, right: Math.min(Math.max(scale.x(end), left + least), scale.width + 2) };
}

const fits = ({ left, right }, text) => text.length * CHARACTER + 8 <= right - left;

// mark draws an extent with the first of the labels that fits.
function mark(classes, box, labels = [], props = {}) {
  const label = labels.find((text) => fits(box, text));
  const css = { left: px(box.left), width: px(box.right - box.left) };
  return h("i", { class: classes, css, title: labels[0], ...props }, label && h("span", null, label));
}

const attemptKind = (a) => (a.failed ? "failed" : a.end_ms ? "ok" : "inflight");
const lengthOf = (a, now) => duration((a.end_ms ?? now) - a.start_ms);
const waitLabels = (a) => (a.wait_cut_short ? [`${a.wait_source} wait, cut short`, "cut short"] : [`${duration(a.wait_ms)} ${a.wait_source}`, duration(a.wait_ms)]);

// attemptMarks draws attempts, given in order of time. Those of one kind that
// touch become one mark. If selects is set, a click on a mark selects its call.
function attemptMarks(scale, attempts, selects) {
  const runs = { ok: [], inflight: [], failed: [] };
  for (const a of attempts) {
    if (!scale.shows(a.start_ms, a.end_ms)) continue;
    const box = extent(scale, a.start_ms, a.end_ms, LEAST_ATTEMPT);
    const kind = runs[attemptKind(a)], last = kind.at(-1);
    if (last && box.left < last.right) Object.assign(last, { right: Math.max(last.right, box.right), count: last.count + 1 });
    else kind.push({ ...box, first: a, count: 1 });
  }
  return Object.entries(runs).map(([kind, list]) => list.map((run) => {
    const length = lengthOf(run.first, scale.now);
    const labels = run.count > 1
      ? [plural(run.count, "attempt")]
      : [`${run.first.error_type || (kind === "inflight" ? "in flight" : kind)} · ${length}`, length];
    if (kind === "failed") labels.push("✕");
    const classes = `attempt ${kind}${run.count === 1 && fits(run, length) ? " wide" : ""}`;
    return mark(classes, run, kind === "ok" && run.count > 1 ? [] : labels, selects && selecting(run.first.call));
  }));
}

const selecting = (call) => ({ "data-action": "select", "data-call": call });

// unsentMarks draws calls that ended without an attempt, given in order of time.
function unsentMarks(scale, calls) {
  let drawn = -Infinity;
  return calls.map((call) => {
    const x = scale.x(call.end_ms);
    if (x < drawn + 8) return null;
    drawn = x;
    return h("i", { class: "unsent", css: { left: px(x) }, title: call.summary, ...selecting(call.id) }, "×");
  });
}

// waitMarks draws the waits after attempts. Of those that overlap, the one that
// ends last is the one that holds things up.
function waitMarks(scale, attempts) {
  const boxes = [];
  for (const a of attempts.filter((a) => a.wait_source).sort((a, b) => a.end_ms - b.end_ms)) {
    if (!scale.shows(a.end_ms, a.wait_end_ms)) continue;
    const box = { ...extent(scale, a.end_ms, a.wait_end_ms), attempt: a }, last = boxes.at(-1);
    if (last && box.right <= last.right) continue;
    if (last) last.right = Math.min(last.right, box.left);
    boxes.push(box);
  }
  return boxes.filter((box) => box.right - box.left > 2).map((box) => mark(`wait ${box.attempt.wait_source}`, box, waitLabels(box.attempt)));
}

// notKeptBefore counts the attempts missing before the ith that the call has.
const notKeptBefore = ({ attempts }, i) => attempts[i].number - (attempts[i - 1]?.number ?? 0) - 1;

function gapMarks(scale, call) {
  return call.attempts.map((a, i) => {
    const missing = notKeptBefore(call, i), start = call.attempts[i - 1]?.wait_end_ms ?? call.start_ms;
    return missing > 0 && scale.shows(start, a.start_ms) &&
      mark("period unknown", extent(scale, start, a.start_ms), [`${plural(missing, "attempt")} not kept`, "…"]);
  });
}

// callMarks draws one call. The line beneath is time spent neither in an
// attempt nor in a wait, as in an exporter's queue.
function callMarks(scale, call) {
  return [
    mark("queued", extent(scale, call.start_ms, call.end_ms)),
    gapMarks(scale, call),
    waitMarks(scale, call.attempts),
    attemptMarks(scale, call.attempts),
  ];
}

// ending draws how the call ended, and beside it what the marks have no room for.
function ending(scale, call) {
  const { left, right } = extent(scale, call.start_ms, call.end_ms ?? Math.max(scale.now, call.attempts.at(-1)?.wait_end_ms ?? 0));
  const allLabelled = call.attempts.every((a) => !a.wait_source || fits(extent(scale, a.end_ms, a.wait_end_ms), waitLabels(a)[0]));
  const requeued = !call.end_ms && call.items && call.attempts.at(-1)?.wait_end_ms < scale.now;
  const text = [
    call.end_ms ? `took ${lengthOf(call)}` : `${lengthOf(call, scale.now)} so far`,
    !allLabelled && `waits ${call.wait_summary}`,
    call.items && `${plural(call.items, "item")}${requeued ? ", back in the queue" : ""}`,
  ].filter(Boolean).join(" · ");
  const after = { left: right + 28, right: scale.x(Math.min(scale.now, scale.to)) }, before = { left: 6, right: left - 6 };
  const goesAfter = fits(after, text) || after.right - after.left > before.right - before.left;
  const box = goesAfter ? after : before;
  return [
    call.end_ms <= scale.to && h("i", { class: "end", css: { left: px(right + 8) } }, sign(callTone(call))),
    box.right - box.left > 40 && h("i", {
      class: `caption ${goesAfter ? "after" : "before"}`, title: text,
      css: { left: px(box.left), width: px(box.right - box.left) },
    }, text),
  ];
}

const track = (...marks) => h("span", { class: "track", "aria-hidden": "true" }, marks);
