// The present state of each watched exporter, listener, breaker and bulkhead.
"use strict";

const MOST_CARDS = 8, MOST_LINES = 12;

const needsAttention = (status) => ["bad", "unsure"].includes(status.tone);
const unused = ({ items }) => items && !Object.values(items).some(Boolean);

// withCards picks the components that have had something to send or have ever
// failed, so that a card does not come and go with each failure. If those are
// many, it picks only the ones that need attention. What has stopped gets none.
function withCards(statuses) {
  const eventful = statuses.filter((status) => status.state !== "stopped" &&
    (needsAttention(status) || status.since_ms || status.facts || (status.items && !unused(status))));
  return eventful.length > MOST_CARDS ? eventful.filter(needsAttention) : eventful;
}

function cards(data, expanded) {
  if (!data.statuses.length) {
    return data.groups.length && !data.for_operators && h("p", { class: "hint" },
      "Call ", h("code", null, "rec.Watch(exporter, listener, breaker)"), " to see here what each is doing now, and whether anything is lost.");
  }
  const shown = expanded ? data.statuses : withCards(data.statuses);
  const exporters = shown.filter((status) => status.items).map((status) => card(status, data));
  const small = shown.filter((status) => !status.items).map((status) => card(status, data));
  // Two small cards fit in the height of an exporter's. More get a row of their own.
  return [exporters, exporters.length && small.length === 2 ? h("div", { class: "pair" }, small) : small];
}

// others gives a line to the components that have no card.
function others({ statuses }, expanded) {
  const carded = new Set(withCards(statuses));
  const calm = statuses.filter((status) => !carded.has(status)).sort((a, b) => Boolean(unused(a)) - Boolean(unused(b)));
  return calm.length > 0 && [
    !expanded && h("ul", null, calm.slice(0, MOST_LINES).map((status) =>
      h("li", { key: keyOf(status) }, sign(status.tone), status.name, h("span", { class: "hint" }, inBrief(status))))),
    expandButton("cards", expanded, statuses.length > 1 ? `Show all ${number(statuses.length)} as cards` : "Show as a card"),
  ];
}

function inBrief(status) {
  if (status.load) return status.load.summary;
  if (!status.items || status.state !== "healthy") return spaced(status.state);
  return unused(status) ? "nothing to send" : `${number(status.items.delivered)} delivered`;
}

function expandButton(list, expanded, text) {
  return h("button", { class: "link", "data-action": "expand", "data-list": list, "aria-expanded": expanded }, expanded ? "Show fewer" : text);
}

function card(status, data) {
  const { tone, phase } = status, rank = data.failing.findIndex((fault) => sameLabel(fault, status));
  // The breaker under an exporter's name is its primary destination's.
  const breaker = status.items && !status.failover?.active && data.groups.find((g) => sameLabel(g, status))?.periods.at(-1);
  const tripped = tone === "bad" && breaker && breaker.state !== "closed";
  return h("article", { key: keyOf(status), class: `card ${tone}${rank < 0 ? "" : " failing"}`, css: { "--rank": String(rank - data.failing.length) } },
    h("header", null,
      h("div", null, h("h2", null, status.name), " ", h("span", { class: "kind" }, status.component)),
      badge(tone, status.condition)),
    h("p", { class: "since" }, phase.text, phase.time_ms && ` ${moment(phase.time_ms, data.now_ms)}`, tripped && ` · breaker ${spaced(breaker.state)}`),
    status.activity && h("p", { key: "next", class: "next" }, status.activity),
    message(status.last_error, status.status_code),
    status.facts?.map(fact),
    status.items ? exporterFacts(status) : status.load ? loadMeter(status.load) : failureMeter(status));
}

const fact = ({ kind, summary, message: text, status_code }) => h("p", { key: kind, class: "fact" }, summary, message(text, status_code));

function exporterFacts(status) {
  const { queue, forecast, failover, pace } = status, loss = status.lost > 0 && status.losses?.[0];
  return [
    itemCounts(status),
    loss && !status.last_error?.includes(loss.message) && h("p", { key: "loss", class: "last-loss" }, "Last loss:", message(loss.message, loss.status_code)),
    queue && h("div", { key: "queue", class: "queue" }, meter(queue.bytes, queue.capacity_bytes), queue.summary),
    forecast?.summary && h("p", { key: "forecast", class: "forecast" }, forecast.summary),
    status.history && !unused(status) && chart(status.history, status.items.queued),
    failover && h("ul", { class: "destinations", "aria-label": "Destinations" },
      failover.destinations.map((d, i) => destination(d, i === failover.active && !failover.all_down))),
    h("p", { key: "pace", class: "pace" }, [!failover && status.address, !unused(status) && pace?.summary].filter(Boolean).join(" · ")),
  ];
}

function itemCounts({ items, lost: stillLost }) {
  return h("dl", { class: "counts" }, ["queued", "delivered", "dropped", "rejected"].map((count) => {
    const lost = count === "dropped" ? items.dropped > 0 : count === "rejected" && stillLost > items.dropped;
    return h("div", { class: lost ? "lost" : null }, h("dt", null, count, lost && sign("bad")), h("dd", null, number(items[count])));
  }));
}

function destination(status, inUse) {
  return h("li", { class: status.tone },
    h("p", null,
      sign(status.tone), h("b", null, status.name), h("span", { class: "visually-hidden" }, status.condition),
      h("span", { class: "hint" }, status.address),
      h("span", { class: inUse ? "use in-use" : "use" }, status.activity)),
    !inUse && message(status.last_error, status.status_code)); // the card itself has the error of the one in use
}

// failureMeter shows the failures in a row against their limit.
function failureMeter(status) {
  const limit = status.max_failures;
  const limitText = limit && `${status.component === "listener" ? "Gives up" : "Opens"} after ${plural(limit, "failure")} in a row`;
  return h("div", { class: "failures" }, h("p", null, status.streak ?? limitText), limit && meter(status.failures, limit));
}

// loadMeter shows a bulkhead's refusals, and its running calls against their limit.
function loadMeter(load) {
  return [
    load.refusals && h("p", { key: "refusals", class: "next" }, load.refusals),
    h("div", { key: "load", class: "failures load" }, h("p", null, load.summary), load.limit > 0 && meter(load.running, load.limit)),
  ];
}

function meter(spent, limit) {
  const css = { "--spent": `${Math.min(100, (100 * spent) / limit)}%`, "--notch": limit <= 24 ? `${100 / limit}%` : "100%" };
  return h("span", { class: "meter", css, "aria-hidden": "true" });
}
