// The lists of a period's incidents and events.

import { chosen, inPeriod, link } from "./address.js";
import { byId, html, show, showOrHide } from "./dom.js";
import { counted, incidentBadge, moment, span } from "./format.js";

const NOT_RECOVERED = { unjudged: "then it could not be judged", left: "then it left", unwatched: "then the sidecar stopped" };

export function whenText({ start, end, recovering_since: recovering, ending }, now) {
  if (end != null) return [`${moment(start, now)} to ${moment(end, start)}`, span(end - start), NOT_RECOVERED[ending]].filter(Boolean).join(", ");
  return `since ${moment(start, now)}, ${recovering == null ? "still open" : `recovering since ${moment(recovering, now)}`}`;
}

const whose = (row) => (row.replicas > 1 ? `${counted(row.replicas, "replica")} of ${row.service}` : row.target);

function incidentRow(incident, now, names) {
  const cause = incident.cause_title && `Likely cause: ${incident.cause_title}.`;
  const title = html("a", { href: link({ incident: incident.id }) }, names ? `${whose(incident)}: ` : "", incident.headline);
  return html("li", { "data-key": incident.id }, incidentBadge(incident), " ", title, " ", html("span", { class: "quiet" }, `${whenText(incident, now)}. `, cause));
}

function eventRow(event, now, names) {
  const target = names && event.target && html("a", { href: inPeriod({ target: event.target }) }, whose(event));
  return html("li", { "data-key": `${event.at} ${event.target} ${event.text}` }, html("span", { class: "quiet" }, moment(event.at, now)), " ", target ? [target, ": "] : null, `${event.text}.`);
}

// With `names`, each row says which target it is about.
export function showHappenings(past, now, names) {
  const none = html("li", { class: "quiet" }, "None in this period.");
  show(byId("incidents"), past.incidents.length ? past.incidents.map((each) => incidentRow(each, now, names)) : none);
  byId("earlier-section").hidden = !past.earlier.length;
  show(byId("earlier-incidents"), past.earlier.map((each) => incidentRow(each, now, names)));
  byId("events-section").hidden = !past.events.length;
  show(byId("events"), past.events.map((each) => eventRow(each, now, names)));
  const begins = past.kept_since > past.period[0] + 1 && chosen().from && `The history begins at ${moment(past.kept_since, now)}.`;
  showOrHide(byId("more"), [past.has_more && "Only the newest are listed. Choose a shorter period for the rest.", begins].filter(Boolean).join(" "));
}
