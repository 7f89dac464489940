// An exporter's last hour: its backlog, and beneath that its items a second.
"use strict";

const LEAST_CHART_SPAN = 2 * MINUTE;
// In hundredths of a plot, so that one lost item among millions still shows.
const LEAST_LOSS_WIDTH = 1, LEAST_LOSS_HEIGHT = 20;

function chart(history, queuedNow) {
  const { start_ms, step_ms, now_ms } = history;
  const span = Math.max(now_ms - start_ms, LEAST_CHART_SPAN);
  const x = (i) => 100 - (100 * Math.max(now_ms - start_ms - i * step_ms, 0)) / span;
  const [taken, delivered, lost] = [history.taken, history.delivered, history.lost].map((counts) => perSecond(counts, history));
  // A history is fetched less often than the counts above it, and must not contradict them.
  const queued = history.queued.with(-1, Math.max(history.queued.at(-1), queuedNow));
  const mostQueued = Math.max(...queued), fastest = Math.max(...taken, ...delivered, ...lost);
  // A backlog of less than one step's items is low, or a batch in flight would look like an outage.
  const fullHeight = Math.max(mostQueued, ...history.taken);
  const heights = (values, most) => values.map((value) => (100 * value) / (most || 1));

  return h("div", { key: "chart", class: "chart", role: "img", "aria-label": history.summary, title: history.summary },
    h("p", null, seriesName("queued", `backlog, at most ${number(mostQueued)}`), h("span", null, `last ${span < HOUR - MINUTE ? `${Math.round(span / MINUTE)} min` : "hour"}`)),
    plot(series("queued", area(heights(queued, fullHeight), x))),
    h("p", null, seriesName("taken", "in"), seriesName("delivered", "delivered"), seriesName("lost", "lost"),
      h("span", null, `up to ${number(Number(fastest.toPrecision(2)))} a second`)),
    plot(
      series("delivered", area(heights(delivered, fastest), x)),
      series("lost", lossBars(history.lost, heights(lost, fastest), x)),
      series("taken", `M${steps(heights(taken, fastest), x)}`)));
}

// perSecond turns counts into rates. The last interval is still in progress, and
// a batch more or less would swing it, so it is averaged with the one before.
function perSecond(counts, { start_ms, step_ms, now_ms }) {
  const rates = counts.map((count) => (count * SECOND) / step_ms), recent = counts.slice(-2);
  const elapsed = now_ms - start_ms - (counts.length - recent.length) * step_ms;
  return rates.with(-1, (recent.reduce((a, b) => a + b) * SECOND) / Math.max(elapsed, SECOND));
}

const point = (x, height) => `${x.toFixed(2)},${(100 - height).toFixed(1)}`;
const steps = (heights, x) => heights.map((height, i) => `${point(x(i), height)} ${point(x(i + 1), height)}`).join(" ");
const area = (heights, x) => `M${point(x(0), 0)} ${steps(heights, x)} V100Z`;

function lossBars(counts, heights, x) {
  return counts.map((count, i) => {
    const left = Math.min(x(i), x(i + 1) - LEAST_LOSS_WIDTH);
    return count ? area([Math.max(heights[i], LEAST_LOSS_HEIGHT)], (edge) => (edge ? x(i + 1) : left)) : "";
  }).join("");
}

const plot = (...paths) => h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, paths);
const series = (name, path) => h("path", { class: `series-${name}`, d: path });
const seriesName = (name, text) => h("span", null, h("i", { class: `series-${name}` }), text);
