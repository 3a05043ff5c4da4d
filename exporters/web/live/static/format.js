// Format values for people. An unknown value is a dash, and never 0.

import { html } from "./dom.js";

export const UNKNOWN = "–";

const digits = (value) => value.toLocaleString("en-US", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });

export const number = (value) => (value == null ? UNKNOWN : digits(value));

export const percent = (share) => (share == null ? UNKNOWN : `${digits(100 * share)}%`);

export function seconds(value) {
  if (value == null) return UNKNOWN;
  return value >= 1 ? `${digits(value)} s` : `${digits(Math.round(value * 1e4) / 10)} ms`;
}

// Times are in UTC, as in the evidence and in alerts.
export const clock = (at, withSeconds = true) => new Date(at * 1000).toISOString().slice(11, withSeconds ? 19 : 16);

const day = (at) => new Date(at * 1000).toISOString().slice(0, 10);

export const dateAndTime = (at) => `${day(at)} ${clock(at)}`;

// The date is left out if it is that of `beside`.
export const moment = (at, beside) => (day(at) === day(beside) ? clock(at) : dateAndTime(at));

// Give a length of time in its two largest units.
export function span(length) {
  const whole = Math.max(Math.round(length), 0);
  const parts = [[Math.floor(whole / 86400), "d"], [Math.floor(whole / 3600) % 24, "h"], [Math.floor(whole / 60) % 60, "min"], [whole % 60, "s"]];
  const first = parts.findIndex(([count]) => count);
  return first < 0 ? "0 s" : parts.slice(first, first + 2).filter(([count]) => count).map((part) => part.join(" ")).join(" ");
}

export const counted = (count, noun) => `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;

// Each level has a sign and a word, so that colour is never all that tells them apart.
export const LEVELS = {
  fault: "✖ Fault",
  warning: "▲ Warning",
  suspect: "◆ Suspect",
  unknown: "? Unknown",
  partial: "◐ Partly judged",
  ok: "✔ OK",
};

export const badge = (level, text = LEVELS[level]) => html("span", { class: "badge", "data-level": level }, text);

export const labelPairs = (labels) => Object.entries(labels).map(([name, value]) => `${name}=${value}`).join(" ");

export const levelOf = (incident) => (incident.severity === "page" ? "fault" : "warning");

// One that has ended must not look like a present fault.
export const incidentBadge = (incident) =>
  incident.end == null ? badge(levelOf(incident)) : badge("ended", incident.severity === "page" ? "Paged" : "Warned");
