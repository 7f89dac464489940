// The present state of each watched exporter, listener and breaker.
"use strict";

function cards(data) {
  if (!data.statuses.length) {
    return data.groups.length && !data.for_operators && h("p", { class: "hint" },
      "Call ", h("code", null, "rec.Watch(exporter, listener, breaker)"), " to see here what each is doing now, and whether anything is lost.");
  }
  return data.statuses.map((status) => card(status, data));
}

function card(status, data) {
  const tone = stateTone(status.state);
  const breaker = status.component === "exporter" && data.groups.find((g) => sameLabel(g, status))?.periods.at(-1);
  const tripped = status.state === "failing" && breaker && breaker.state !== "closed";
  return h("article", { class: `card ${tone}` },
    h("header", null,
      h("h2", { title: status.name }, status.name),
      h("span", { class: "kind" }, status.component),
      badge(tone, spaced(status.state))),
    h("p", { class: "since" }, since(status, data.now_ms), tripped && ` · breaker ${spaced(breaker.state)}`),
    h("p", { class: "next" }, nextStep(status, data.now_ms)),
    h("p", null, errorLine(status.last_error)),
    status.items ? itemCounts(status.items) : failureMeter(status));
}

function since(status, now) {
  if (!status.since_ms) return status.failures ? "Failing" : "No failure so far";
  const when = `${clock(status.since_ms)}, ${duration(now - status.since_ms)} ago`;
  if (status.failures || stateTone(status.state) === "bad") return `Failing since ${when}`;
  return status.state === "stopped" ? "Stopped" : `No failure since ${when}`;
}

function nextStep(status, now) {
  if (status.next_try_ms) {
    return ["Next try in ", h("b", null, duration(status.next_try_ms - now)), ", chosen by the ", h("b", null, status.wait_source)];
  }
  if (status.state === "half_open") return "One call may pass, as a probe";
  if (status.state === "failing") return "Trying now";
  return status.state === "gave_up" && "It accepts no more connections";
}

function itemCounts(items) {
  return h("dl", { class: "counts" }, ["queued", "delivered", "dropped", "rejected"].map((count) => {
    const lost = items[count] > 0 && (count === "dropped" || count === "rejected");
    return h("div", { class: lost ? "lost" : null }, h("dt", null, count, lost && sign("bad")), h("dd", null, number(items[count])));
  }));
}

// failureMeter shows the failures in a row against their limit.
function failureMeter(status) {
  const limit = status.max_failures;
  const limitText = limit && `${status.component === "listener" ? "Gives up" : "Opens"} after ${plural(limit, "failure")} in a row`;
  return h("div", { class: "failures" }, h("p", null, status.streak ?? limitText), limit && meter(status.failures, limit));
}

function meter(spent, limit) {
  const css = { "--spent": `${Math.min(100, (100 * spent) / limit)}%`, "--notch": limit <= 24 ? `${100 / limit}%` : "100%" };
  return h("span", { class: "meter", css, "aria-hidden": "true" });
}
