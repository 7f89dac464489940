// Numbers, times and states, as people read them.
"use strict";

const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE;

const numbers = new Intl.NumberFormat("en-US");
const number = (n) => numbers.format(n);
const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const spaced = (word) => (word === "half_open" ? "half-open" : word.replaceAll("_", " "));

function duration(ms) {
  const short = (n, unit) => `${Number(n.toFixed(n < 10 ? 1 : 0))} ${unit}`;
  const seconds = Math.round(ms / SECOND);
  if (ms > 0 && ms < 0.05) return "<0.1 ms";
  if (ms < SECOND - 0.5) return short(Math.max(ms, 0), "ms");
  if (seconds < 120) return short(ms / SECOND, "s");
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`.replace(" 0 s", "");
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`.replace(" 0 min", "");
}

// clock gives the local time of day, with the milliseconds if precise.
function clock(ms, precise) {
  const date = new Date(Math.round(ms));
  const time = [date.getHours(), date.getMinutes(), date.getSeconds()].map((n) => String(n).padStart(2, "0")).join(":");
  return precise ? `${time}.${String(date.getMilliseconds()).padStart(3, "0")}` : time;
}

const ago = (then, now) => (now - then < SECOND ? "just now" : `${duration(now - then)} ago`);

// moment gives an instant both ways, with the date if that is not today's.
function moment(then, now) {
  const [day, today] = [then, now].map((ms) => new Date(ms).toLocaleDateString());
  return `${day === today ? "" : `${day} `}${clock(then)}, ${ago(then, now)}`;
}

// Each tone has a sign as well as a colour.
const SIGNS = { good: "✓", recovered: "↻", bad: "✕", unsure: "!", busy: "…", idle: "–" };

const STATE_TONES = new Map(Object.entries({
  healthy: "good", closed: "good", failing: "bad", gave_up: "bad", open: "bad", half_open: "unsure", shedding: "unsure",
}));
const stateTone = (state) => STATE_TONES.get(state) ?? "idle";

// In the order in which they deserve attention.
const OUTCOME_TONES = {
  running: "busy", dropped: "bad", exhausted: "bad", permanent: "bad",
  over_budget: "bad", refused: "bad", canceled: "bad", recovered: "recovered", ok: "good",
};
const OUTCOMES = Object.keys(OUTCOME_TONES);

function callTone(call) {
  const tone = OUTCOME_TONES[call.outcome];
  return call.lost && tone !== "bad" ? "unsure" : tone;
}

const sign = (tone) => h("span", { class: `sign ${tone}`, "aria-hidden": "true" }, SIGNS[tone]);
const badge = (tone, text) => h("span", { class: `badge ${tone}` }, sign(tone), text);

// splitCode moves an error's status code to the front, where nothing cuts it.
function splitCode(error = "", code) {
  if (!code) return [null, error];
  const http = `HTTP ${code} `, chip = (text) => h("b", { class: "code" }, text);
  if (error.includes(http)) return [chip(http), error.replace(http, "")];
  const rest = error.startsWith(code) ? error.slice(code.length).replace(/^:? /, "") : error;
  return [chip(`${code} `), rest.replace(/rpc error: code = \w+ desc = /, "")]; // gRPC's way to say the code
}

// errorLine fits an error on one line. It is the middle that gives way, because
// the cause comes last.
function errorLine(error, code) {
  const [chip, text] = splitCode(error, code);
  const cut = text.lastIndexOf(": ");
  const cause = cut > 0 && text.length - cut <= 40 ? text.slice(cut + 1) : "";
  return h("span", { class: "error", title: error }, chip,
    h("span", { class: "middle" }, text.slice(0, text.length - cause.length)), h("span", null, cause));
}

// message wraps an error. A very long one is shown in full while it has the focus.
function message(error, code) {
  const long = error?.length > 160;
  return error && h("span", { key: "message", class: long ? "message long" : "message", tabindex: long ? 0 : null }, splitCode(error, code));
}

const keyOf = ({ component, name }) => `${component}/${name}`;
const sameLabel = (a, b) => keyOf(a) === keyOf(b);
