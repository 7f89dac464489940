// What was lost, set aside or not retried since the process started. Unlike the
// timeline, this list never scrolls away with time.
"use strict";

const FIRST_LOSSES = 6;

function losses(data, expanded) {
  // A watched exporter's own counts know better than its spans.
  const sources = [...data.statuses, ...data.groups.filter((group) => !group.watched)];
  const lost = sources.flatMap((source) => (source.losses ?? []).map((loss) => ({ source, loss }))).sort((a, b) => b.loss.last_ms - a.loss.last_ms);
  const lists = [
    // The latest are chosen, but keep their places while losses go on.
    lost.slice(0, expanded ? Infinity : FIRST_LOSSES).sort((a, b) => b.loss.first_ms - a.loss.first_ms).map(({ source, loss }) => lossRow(source, loss, data.now_ms)),
    setAsideRows(data.statuses.filter((status) => status.set_aside)),
    data.statuses.flatMap((status) => (status.stranded ?? []).map((stranded) => strandedRow(status, stranded))),
    data.groups.filter((group) => group.over_budget).map((group) => budgetRow(group, data.now_ms)),
  ];
  const long = lost.length > FIRST_LOSSES || lists.some((rows) => rows.length > FIRST_LOSSES);
  return [
    lists.map((rows) => (expanded ? rows : rows.slice(0, FIRST_LOSSES))),
    long && expandButton("losses", expanded, "Show all"),
  ];
}

function lossRow(source, loss, now) {
  return listRow(`${loss.rejected} ${loss.reason}`, "bad", source, loss.summary, when(loss, now), message(loss.message, loss.status_code));
}

// setAsideRows has a row for each spool, since one command resends all its signals.
function setAsideRows(statuses) {
  return [...Map.groupBy(statuses, (status) => status.set_aside.dir).values()].map((sharing) => {
    const source = { component: "spool", name: sharing.map((status) => status.name).join(", ") };
    const items = sharing.reduce((sum, status) => sum + status.set_aside.items, 0);
    return listRow("set aside", "unsure", source, `${plural(items, "rejected item")} set aside`,
      "to send them again, fill in URL and run:", copyable(sharing[0].set_aside.command, "command"));
  });
}

function strandedRow(status, { mark, summary, command }) {
  return listRow(`stranded ${mark}`, "unsure", status, summary, "to send them, set their headers, fill in URL and run:", copyable(command, "command"));
}

function budgetRow(group, now) {
  return listRow("budget", "unsure", group, group.over_budget.summary, when(group.over_budget, now), h("span", null, "The retry budget ran out."));
}

function listRow(key, tone, source, what, note, why) {
  return h("div", { key: `${keyOf(source)} ${key}`, class: `loss ${tone}` },
    sign(tone), h("p", null, h("b", null, what), ` · ${source.name} `, h("span", { class: "hint" }, `· ${note}`)), why);
}

function when({ first_ms, last_ms }, now) {
  return last_ms - first_ms < SECOND ? moment(last_ms, now) : `${clock(first_ms)} to ${moment(last_ms, now)}`;
}
