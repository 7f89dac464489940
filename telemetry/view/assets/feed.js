// Fetches the recorder's data. Only what has changed is sent again, and what
// the recorder has evicted is let go here too.
"use strict";

const FETCH_TIMEOUT = 10 * SECOND;

// fetchData returns the whole document, given the previous one or null.
async function fetchData(previous) {
  const after = encodeURIComponent(previous?.cursor ?? "");
  const response = await fetch(`?format=json&after=${after}`, { signal: AbortSignal.timeout(FETCH_TIMEOUT) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  const data = await response.json();

  const known = new Map(previous?.groups.map((g) => [g.key, g]));
  for (const group of data.groups) {
    group.key = `${group.component}/${group.name}`;
    for (const call of group.calls) for (const attempt of call.attempts) attempt.call = call.id;
    const unchanged = new Set(group.unchanged);
    for (const list of ["calls", "transitions"]) {
      const kept = known.get(group.key)?.[list].filter((item) => unchanged.has(item.id)) ?? [];
      group[list] = kept.concat(group[list]).sort((a, b) => a.start_ms - b.start_ms || a.id - b.id);
    }
  }
  return data;
}
