// What was lost, refused or not retried since the process started, and what lies on
// disk. Unlike the timeline, this list never scrolls away with time.
"use strict";

const FIRST_LOSSES = 6;

function losses(data, expanded) {
  // A watched exporter's own counts know better than its spans.
  const sources = [...data.statuses, ...data.groups.filter((group) => !group.watched)];
  const lost = sources.flatMap((source) => (source.losses ?? []).map((loss) => ({ source, loss }))).sort((a, b) => b.loss.last_ms - a.loss.last_ms);
  const lists = [
    // The latest are chosen, but keep their places while losses go on.
    lost.slice(0, expanded ? Infinity : FIRST_LOSSES).sort((a, b) => b.loss.first_ms - a.loss.first_ms).map(({ source, loss }) => lossRow(source, loss, data.now_ms)),
    rowsOf(data.statuses, "refusals", (status, refusal) => refusalRow(status, refusal, data.now_ms)),
    rowsOf(data.statuses, "on_disk", onDiskRow),
    data.groups.filter((group) => group.over_budget).map((group) => budgetRow(group, data.now_ms)),
  ];
  const long = lost.length > FIRST_LOSSES || lists.some((rows) => rows.length > FIRST_LOSSES);
  return [
    lists.map((rows) => (expanded ? rows : rows.slice(0, FIRST_LOSSES))),
    long && expandButton("losses", expanded, "Show all"),
  ];
}

const rowsOf = (statuses, list, row) => statuses.flatMap((status) => (status[list] ?? []).map((entry) => row(status, entry)));

function lossRow(source, loss, now) {
  return listRow(`${loss.rejected} ${loss.reason} ${loss.first_ms}`, loss.sent_again ? "idle" : "bad", source, loss.summary, when(loss, now), reason(loss));
}

function refusalRow(status, refusal, now) {
  return listRow(`refused ${refusal.reason}`, "unsure", status, refusal.summary, when(refusal, now), reason(refusal));
}

const reason = ({ message: text, status_code, varied }, count) =>
  h("span", { class: "reason" }, (count || varied) && h("span", { class: "hint" }, [count, varied && "such as"].filter(Boolean).join(" ")), message(text, status_code));

function onDiskRow(status, { kind, mark, summary, note, reasons = [], command, needs }) {
  return listRow(`${kind} ${mark}`, kind === "sent" ? "good" : "unsure", status, summary, note, h("div", { class: "why" },
    reasons.map((loss) => reason(loss, reasons.length > 1 && `${number(loss.items)} ×`)),
    command && copyable(command, "command"),
    needs && h("span", { key: "needs", class: "hint needs" }, needs)));
}

function budgetRow(group, now) {
  return listRow("budget", "unsure", group, group.over_budget.summary, when(group.over_budget, now), h("span", null, "The retry budget ran out."));
}

function listRow(key, tone, source, what, note, why) {
  return h("div", { key: `${keyOf(source)} ${key}`, class: `loss ${tone}` },
    sign(tone), h("p", null, h("b", null, what), ` · ${source.name} `, note && h("span", { class: "hint" }, `· ${note}`)), why);
}

function when({ first_ms, last_ms }, now) {
  return last_ms - first_ms < SECOND ? moment(last_ms, now) : `${clock(first_ms)} to ${moment(last_ms, now)}`;
}
