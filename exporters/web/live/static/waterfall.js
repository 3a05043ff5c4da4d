// One request as a waterfall of its phases.

import { isoTime, link } from "./address.js";
import { byId, html, show, svg } from "./dom.js";
import { dateAndTime, number, seconds } from "./format.js";
import { PHASES, UNSPLIT } from "./phases.js";

const AROUND = 300;
const PLAIN = { class: "fill-plain" };
const PHASE_SOURCES = {
  headers: "the reply's headers",
  body: "the reply's body",
  scrape: "the server's metrics around this request",
  spans: "the server's span",
};

export function outcomeText(request) {
  if (request.outcome === "cancelled" && request.source !== "probe" && !request.cancelled_by) return "hung up";
  const status = request.status >= 400 ? ` (${request.status})` : "";
  return request.outcome.replace("_", " ") + status;
}

// Even without the server's timings, a stream's wait for its first token is known.
function withoutPhases({ mode, outcome, ttft_seconds: first, duration_seconds: whole }) {
  const waited = first ?? (mode === "stream" && ["cancelled", "timeout"].includes(outcome) ? whole : 0);
  const parts = [{ title: "waiting for a first token", look: PLAIN, start: 0, seconds: waited }, { ...UNSPLIT, start: waited, seconds: whole - waited }];
  return parts.filter((part) => part.seconds > 0);
}

// Return a request's phases end to end, each with its `start` and its `seconds`.
export function segments(request) {
  if (!request.phases) return withoutPhases(request);
  let end = 0;
  return PHASES.filter((phase) => phase.key in request.phases).map((phase) => {
    const start = end;
    end += request.phases[phase.key];
    return { ...phase, start, seconds: end - start };
  });
}

function withInferenceParts(request) {
  const { prefill_seconds: prefill, decode_seconds: decode } = request;
  return segments(request).flatMap((part) => {
    if (part.key !== "inference" || prefill == null || decode == null) return [part];
    return [part, { ...part, title: "↳ prefill", seconds: prefill }, { ...part, title: "↳ decode", start: part.start + prefill, seconds: decode }];
  });
}

function row(part, whole) {
  const share = (time) => `${(100 * time) / whole}%`;
  const box = svg("rect", { x: share(part.start), width: share(Math.max(part.seconds, whole / 400)), height: 14, ...part.look });
  return html(
    "tr",
    {},
    html("th", { scope: "row" }, part.title),
    html("td", { class: "number" }, seconds(part.seconds)),
    html("td", { class: "number" }, `${Math.round((100 * part.seconds) / whole)}%`),
    html("td", {}, svg("svg", { class: "bar", "aria-hidden": true }, box)),
  );
}

function remarks(request, advice) {
  const found = [];
  if (request.inconsistency) found.push(`The server's timings are in doubt: ${request.inconsistency.replace("_", " ")}.`);
  if (request.phases) found.push(`The phases are from ${PHASE_SOURCES[request.phase_source]}.`);
  else if (request.outcome === "ok") found.push(advice[`phases_${request.mode}`] ?? "The server gave no timings for this request.");
  else if (request.mode === "stream" && request.ttft_seconds == null) found.push(`It ended after ${seconds(request.duration_seconds)} without a token. A server gives its timings only with a whole reply.`);
  else found.push("A server gives its timings only with a whole reply, so this request has no phases.");
  if (request.phases?.outside != null) found.push("Time outside the server is drawn last, but may lie before or after the server's own.");
  if (request.source === "spans") found.push("It was seen only inside the server, so the time outside is not known; --tap would give it.");
  if (request.client_stall_seconds > 0.1) {
    const who = request.source === "probe" ? "tokenpulse itself stalled" : "The user read slowly, and held the server back";
    found.push(`${who} for ${seconds(request.client_stall_seconds)}.`);
  }
  return html("p", { class: "quiet" }, found.join(" "));
}

function facts(request) {
  const known = {
    Outcome: outcomeText(request) + (request.error ? `: ${request.error}` : ""),
    Target: html("a", { href: link({ target: request.target, from: `${isoTime(request.started_at - AROUND)}Z`, to: `${isoTime(request.started_at + request.duration_seconds + AROUND)}Z` }) }, `${request.target}, around that time`),
    Route: request.route,
    Model: request.model,
    Inputs: request.inputs,
    Tokens: `${number(request.input_tokens)} in` + (request.task ? "" : `, ${number(request.output_tokens)} out`),
    Speed: request.tpot_seconds && `${number(1 / request.tpot_seconds)} tokens/s after the first`,
    "Finish reason": request.finish_reason,
    "Trace id": request.trace_id && html("a", { href: link({ trace: request.trace_id }) }, request.trace_id),
  };
  const entries = Object.entries(known).filter(([, value]) => value);
  return html("dl", { class: "facts" }, entries.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

export function openWaterfall(request, advice) {
  const whole = request.duration_seconds;
  const parts = [{ title: "whole request", start: 0, seconds: whole, look: PLAIN }];
  if (request.ttft_seconds != null) parts.push({ title: "to the first token", start: 0, seconds: request.ttft_seconds, look: PLAIN });
  if (request.phases) parts.push(...withInferenceParts(request));
  else if (request.ttft_seconds == null) parts.push(...segments(request).filter((part) => part.look === PLAIN));
  const whose = request.source === "probe" ? `Probe ${request.probe}` : `Request of ${request.tenant ?? "a user"}`;
  show(byId("waterfall-title"), `${whose}, ${dateAndTime(request.started_at)} UTC`);
  const rows = html("table", {}, html("tbody", {}, parts.map((part) => row(part, whole))));
  show(byId("waterfall-body"), rows, remarks(request, advice), facts(request));
  byId("waterfall").showModal();
}

byId("close").addEventListener("click", () => byId("waterfall").close());
