// The table of single requests. It holds still while the viewer points at it or is inside it.

import { choose, chosen } from "./address.js";
import { byId, html, offer, show, showOrHide, svg, table } from "./dom.js";
import { moment, number, seconds, UNKNOWN } from "./format.js";
import { openWaterfall, outcomeText, segments } from "./waterfall.js";

const ALL = "";
const EMPTY = { latest: "None has ended in this period.", slowest: "None has been timed in this period.", failed: "None has failed in this period." };

let shown = [];
let shownFor = null;
let advice = {};

const isProbe = (request) => request.source === "probe";
const keyOf = (request) => JSON.stringify([request.target, request.started_at, request.duration_seconds, request.tenant, request.trace_id]);

function bar(request, longest) {
  const share = (time) => `${(100 * time) / longest}%`;
  const boxes = segments(request).map((part) => svg("rect", { x: share(part.start), width: share(part.seconds), height: 14, ...part.look }));
  return svg("svg", { class: "bar", "aria-hidden": true }, boxes);
}

function columns(now, names) {
  const longest = Math.max(...shown.map((request) => request.duration_seconds));
  const whose = shown.every(isProbe)
    ? [{ title: "Probe", cell: (request) => request.probe }]
    : [{ title: "Tenant", cell: (request) => request.tenant ?? "none", class: "name" }, { title: "Route", cell: (request) => request.route }];
  const encodes = shown.some((request) => request.task) && shown.every((request) => request.task || request.outcome !== "ok");
  const tokens = (request) => number(request.input_tokens) + (request.task || encodes ? "" : ` / ${number(request.output_tokens)}`);
  const outcome = (request) => html("span", { class: request.outcome === "ok" ? null : "bad" }, outcomeText(request));
  return [
    { title: "Began", cell: (request) => html("button", { type: "button" }, moment(request.started_at, now)) },
    ...(names ? [{ title: "Target", cell: (request) => request.target, class: "name" }] : []),
    ...whose,
    { title: "Outcome", cell: outcome },
    encodes
      ? { title: "Inputs", cell: (request) => number(request.inputs), class: "number" }
      : { title: "First token", cell: (request) => (request.mode === "plain" ? "not streamed" : seconds(request.ttft_seconds)), class: "number" },
    { title: "Latency", cell: (request) => seconds(request.duration_seconds), class: "number" },
    { title: encodes ? "Tokens" : "Tokens in / out", cell: tokens, class: "number" },
    { title: "Phases", cell: (request) => (longest ? bar(request, longest) : UNKNOWN), class: "wide" },
  ];
}

// Return what the viewer has chosen, or else what suits the period.
function choices(past) {
  const { who, set, tenant, route } = chosen();
  const hasFailures = past.tenants.some((row) => row.failed || row.refused) || ["probes_failing", "stalled"].includes(past.incident?.condition);
  const ofProbes = (who ?? (past.tenants.length ? "users" : "probes")) === "probes";
  const usualSet = past.incident ? (hasFailures ? "failed" : "slowest") : "latest";
  return { ofProbes, set: set in EMPTY ? set : usualSet, tenant: ofProbes ? ALL : (tenant ?? ALL), route: ofProbes ? ALL : (route ?? ALL) };
}

export function requestsQuery(target, past) {
  const { ofProbes, set, tenant, route } = choices(past);
  const [from, to] = past.counted;
  return { target, source: ofProbes ? "probe" : "users", kept_as: set, from, to, ...(tenant && { tenant }), ...(route && { route }) };
}

function draw(requests, now, names, whyNone) {
  const list = byId("requests");
  const isInUse = (matchMedia("(hover: hover)").matches && list.matches(":hover")) || list.matches(":has(:focus-visible)") || byId("waterfall").open;
  const isHeld = shownFor === location.hash && shown.length > 0 && isInUse;
  show(byId("paused"), isHeld ? "⏸ Paused while you point at the list or are in it" : null);
  if (isHeld) return;
  [shown, shownFor] = [requests, location.hash];
  show(list, shown.length ? table(columns(now, names), shown, (request) => ({ "data-key": keyOf(request) })) : html("p", { class: "quiet" }, whyNone));
}

export function showRequests(past, requests, targetAdvice, now) {
  advice = targetAdvice;
  const { ofProbes, set, tenant, route } = choices(past);
  byId("who").value = ofProbes ? "probes" : "users";
  byId("set").value = set;
  for (const [id, value] of Object.entries({ tenant, route })) {
    const values = [...new Set(past.tenants.map((row) => row[id]).filter(Boolean))].sort();
    offer(byId(id), [[ALL, "All"], ...values.map((each) => [each, each])], value);
    byId(`${id}-label`).hidden = ofProbes;
  }
  const isExample = (request) => request.kept_as.includes(set) && isProbe(request) === ofProbes && [ALL, request.tenant].includes(tenant);
  const all = new Map([...requests, ...(past.examples ?? []).filter(isExample)].map((request) => [keyOf(request), request]));
  const sorted = [...all.values()].sort((a, b) => (set === "slowest" ? b.duration_seconds - a.duration_seconds : b.started_at - a.started_at));

  const keptSince = past.rows_since[ofProbes ? "probes" : "requests"];
  const examples = past.examples ? ", but for a few that were stored with the incident" : "";
  showOrHide(byId("thinned"), keptSince > past.counted[0] ? `Requests from before ${moment(keptSince, now)} are no longer kept${examples}.` : null);
  const hasAny = past.series.groups.some((group) => isProbe(group) === ofProbes);
  draw(sorted, now, false, (!hasAny && advice[ofProbes ? "probes" : "users"]) || EMPTY[set]);
}

export function showTrace(requests, now) {
  advice = {};
  draw(requests, now, true, "No request that is kept has this trace id. A user's request has one if it came with a traceparent header, or with --spans.");
}

for (const id of ["who", "set", "tenant", "route"]) {
  byId(id).addEventListener("change", (event) => choose({ [id]: event.target.value }));
}
byId("requests").addEventListener("click", (event) => {
  const request = shown.find((each) => keyOf(each) === event.target.closest("[data-key]")?.dataset.key);
  if (request) openWaterfall(request, advice);
});
