// The head of an incident's own view.

import { isoTime, link } from "./address.js";
import { byId, html, show } from "./dom.js";
import { counted, dateAndTime, incidentBadge, levelOf, moment, span } from "./format.js";
import { runbookLink, showHead } from "./target.js";

const MOST_REPLICAS = 30;

function ending(incident, now) {
  if (incident.end != null) return `${dateAndTime(incident.end)} UTC, after ${span(incident.end - incident.start)}. ${incident.how_it_ended}`;
  if (incident.recovering_since == null) return `It is still open, after ${span(now - incident.start)}.`;
  return `It is recovering: nothing wrong has been seen since ${moment(incident.recovering_since, now)}.`;
}

function replicas(others) {
  const links = others.slice(0, MOST_REPLICAS).map((each, index) => [index ? ", " : "", html("a", { href: link({ incident: each.id }) }, each.target)]);
  return [links, others.length > MOST_REPLICAS ? `, and ${counted(others.length - MOST_REPLICAS, "other")}` : null];
}

export function showIncident(past, now) {
  const { incident, period } = past;
  showHead({ ...past.watched, name: incident.target, url: incident.url });
  byId("verdict").dataset.level = incident.end == null ? levelOf(incident) : "ended";
  show(byId("headline"), incidentBadge(incident), " ", incident.headline, " ", html("span", { class: "quiet" }, `incident ${incident.id}`));
  const turns = incident.turns.map((turn) => html("p", {}, `${moment(turn.at, incident.start)}, as a ${turn.severity}: ${turn.summary}`));
  const around = link({ target: incident.target, from: `${isoTime(period[0])}Z`, to: `${isoTime(period[1])}Z` });
  const facts = {
    Began: `${dateAndTime(incident.start)} UTC`,
    Ended: ending(incident, now),
    "How bad": [incident.how_bad, incident.summary].filter(Boolean).join(" "),
    "Likely cause": [incident.cause ? html("a", { href: `runbook#${incident.cause}` }, incident.cause_title) : "The evidence named none", ". ", incident.cause_evidence],
    "What to do": [incident.advice, " ", runbookLink(incident.alert)],
    "Also hit": past.replicas.length ? replicas(past.replicas) : null,
    Found: turns,
    See: [html("a", { href: link({ target: incident.target }) }, "this target now"), ", or ", html("a", { href: around }, "all of it around that time")],
  };
  const rows = Object.entries(facts).filter(([, value]) => value);
  show(byId("evidence"), html("dl", { class: "facts" }, rows.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])));
}
