// What the reader sees first, or alone if the tab is in the background: the
// headline, the notices, the title and the icon.
"use strict";

// An icon is a colour and a white shape. They are drawn here because they are
// needed most when the process cannot serve one.
const ICONS = {
  stale: ["#5d6675", "M8.5 8.5a3.5 3.5 0 1 1 3.5 3.5v1.5M12 18.5v.1"],
  paused: ["#8f5c00", "M9 7v10M15 7v10"],
  bad: ["#c62a35", "M7 7l10 10M17 7L7 17"],
  unsure: ["#b87700", "M12 6v7M12 18v.1"],
};

function renderTop(view) {
  const { data, paused, offline } = view;
  const freshness = offline ? "stale" : paused ? "paused" : "live";
  const tone = data ? overallTone(data) : "idle";
  document.body.classList.toggle("stale", Boolean(offline));
  patch(byId("pause"), paused ? "Resume" : "Pause");
  renderNotices(view);
  setIcon(ICONS[freshness] ?? ICONS[tone]);
  const title = `${{ stale: "Stale · ", paused: "Paused · ", live: "" }[freshness]}holdfast: ${offline || !data ? "no answer" : shortSummary(view)}`;
  if (document.title !== title && (data || offline)) document.title = title;
  if (!data) return;

  byId("headline").className = tone;
  // Only its first words are in colour, so that a long one stays calm.
  const [, verdict, rest] = data.headline.match(/^(.*?[:.])(.*)$/s);
  patch(byId("headline"), sign(tone), h("span", null, offline && `At ${clock(data.now_ms)}: `, h("b", null, verdict), rest));
  byId("clock").className = freshness;
  patch(byId("clock"), { stale: "Stale", paused: "Paused", live: "Live" }[freshness], h("time", null, ` · ${clock(data.now_ms)}`));
  patch(byId("started"), `Counted since the process started at ${moment(data.started_ms, data.now_ms)}.`);
  patch(byId("announcement"), lastCopy?.result ?? shortSummary(view));
}

function overallTone(data) {
  if (data.failing.length) return "bad";
  if (data.warning) return "unsure";
  return data.groups.length || data.statuses.length ? "good" : "idle";
}

// Unlike the headline, shortSummary changes rarely enough to be read aloud.
function shortSummary({ data, restart }) {
  const warning = data.lost ? "data lost" : data.statuses.find((status) => status.warning)?.warning;
  const failing = data.failing.length > 0 && `${data.failing.length} failing`;
  return [restart && "restarted", failing, warning].filter(Boolean).join(", ") || "nothing failing";
}

function renderNotices({ data, offline, paused, restart }) {
  show(byId("paused"), paused && data && `Paused at ${clock(data.now_ms)}`);
  show(byId("offline"), offline && h("span", null,
    h("b", null, "Stale: the process does not answer"), ` (${offline}). `, data && `This is how things stood at ${clock(data.now_ms)}.`));
  show(byId("restarted"), restart && [
    h("span", null, h("b", null, `The process restarted at ${clock(data.started_ms)}.`), " The counts begin again from there.",
      restart.before && ` Before that, at ${clock(restart.before.now_ms)}: ${restart.before.headline}`),
    h("button", { "data-action": "dismiss" }, "Dismiss"),
  ]);
  document.documentElement.style.setProperty("--notices", px(byId("notices").offsetHeight));
}

function setIcon([colour, shape] = []) {
  const drawing = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><rect width="24" height="24" rx="6" fill="${colour}"/>` +
    `<path d="${shape}" fill="none" stroke="#fff" stroke-width="3" stroke-linecap="round"/></svg>`;
  const address = colour ? `data:image/svg+xml,${encodeURIComponent(drawing)}` : "?asset=icon.svg";
  if (byId("icon").getAttribute("href") !== address) byId("icon").setAttribute("href", address);
}
