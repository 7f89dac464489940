// Fetches the recorder's data. Only what has changed is sent again, and what
// the recorder has evicted is let go here too.
"use strict";

const FETCH_TIMEOUT = 10 * SECOND;
const HISTORY_INTERVAL = 4 * SECOND; // histories are large, and change slowly
const FETCH_FAILURES = { TimeoutError: "it is frozen or out of reach", TypeError: "it has stopped or is out of reach" };

// fetchData returns the whole document, given the previous one or null.
async function fetchData(previous) {
  const withHistory = !previous || Math.abs(Date.now() - previous.historyFetched) >= HISTORY_INTERVAL;
  const query = new URLSearchParams({ format: "json", after: previous?.cursor ?? "", history: withHistory ? "yes" : "no" });
  const response = await fetch(`?${query}`, { signal: AbortSignal.timeout(FETCH_TIMEOUT) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  const data = await response.json();
  if (previous && data.started_ms !== previous.started_ms) return fetchData(null);

  restoreUnchanged(data.groups, previous?.groups ?? []);
  data.historyFetched = withHistory ? Date.now() : previous.historyFetched;
  if (withHistory) for (const { history } of data.statuses) Object.assign(history ?? {}, { now_ms: data.now_ms });
  else restoreHistories(data.statuses, previous.statuses);
  return data;
}

function restoreUnchanged(groups, previous) {
  const known = new Map(previous.map((g) => [g.key, g]));
  for (const group of groups) {
    group.key = keyOf(group);
    for (const call of group.calls) for (const attempt of call.attempts) attempt.call = call.id;
    const unchanged = new Set(group.unchanged);
    for (const list of ["calls", "transitions", "switches"]) {
      const kept = known.get(group.key)?.[list].filter((item) => unchanged.has(item.id)) ?? [];
      group[list] = kept.concat(group[list] ?? []).sort((a, b) => a.start_ms - b.start_ms || a.id - b.id);
    }
  }
}

// restoreHistories pairs namesakes in order, since exporters may share a name.
function restoreHistories(statuses, previous) {
  const known = new Map(previous.map((status) => [keyOf(status), []]));
  for (const status of previous) known.get(keyOf(status)).push(status.history);
  for (const status of statuses) status.history = known.get(keyOf(status))?.shift();
}
