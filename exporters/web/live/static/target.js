// One target's verdict, its tenants, its conditions, and what is not known of it.

import { byId, html, show, showOrHide, table } from "./dom.js";
import { UNKNOWN, badge, clock, labelPairs, number, percent, seconds, span } from "./format.js";

const CONDITIONS = {
  stalled: "Progress",
  errors: "Users' errors",
  wrong_output: "Replies",
  slow: "Speed",
  first_token_slow: "First tokens",
  overloaded: "Queue",
  probes_failing: "Probes",
  buffered: "Streaming",
  path_slow: "Path",
  replica_slow: "Other replicas",
};

const TENANT_COLUMNS = [
  { title: "Tenant", cell: (row) => row.tenant, class: "name" },
  { title: "Route", cell: (row) => row.route, class: "wide-only" },
  { title: "Requests", cell: (row) => number(row.requests), class: "number" },
  { title: "Server failed", cell: (row) => html("span", { class: row.failed ? "bad" : null }, number(row.failed)), class: "number" },
  { title: "Refused", cell: (row) => number(row.refused), class: "number wide-only" },
  { title: "Hung up", cell: (row) => number(row.hung_up), class: "number wide-only" },
  { title: "Mean first token", cell: (row) => seconds(row.ttft_seconds), class: "number" },
  { title: "Mean latency", cell: (row) => seconds(row.duration_seconds), class: "number" },
  { title: "Mean tokens in", cell: (row) => number(row.input_tokens), class: "number" },
  { title: "Mean tokens out", cell: (row) => number(row.output_tokens), class: "number" },
];

const HELD_BY = { heat: "heat", power_cap: "power cap", power_brake: "power brake", hardware: "hardware" };

const GPU_COLUMNS = [
  { title: "GPU", cell: (gpu) => gpu.name, class: "name" },
  { title: "Use", cell: (gpu) => percent(gpu.use), class: "number" },
  { title: "Clock, MHz", cell: (gpu) => number(gpu.clock_mhz), class: "number" },
  { title: "°C", cell: (gpu) => number(gpu.celsius), class: "number" },
  { title: "Watts", cell: (gpu) => number(gpu.watts), class: "number" },
  { title: "Clock held by", cell: (gpu) => (gpu.held_by ? gpu.held_by.map((why) => HELD_BY[why]).join(", ") || "nothing" : UNKNOWN), class: "wide-only" },
];

function showGpus(status) {
  byId("gpus-section").hidden = !status;
  if (!status) return;
  show(byId("gpu-energy"), status.joules_per_token == null ? null : `${number(status.joules_per_token)} joules a token`);
  show(byId("gpus"), status.gpus.length ? table(GPU_COLUMNS, status.gpus) : html("p", {}, status.note));
}

function checkColumn(title, name) {
  const cell = ({ checks: { [name]: count } }) =>
    count ? html("span", { class: count[0] ? "bad" : null }, `${number(count[0])} of ${number(count[1])}`) : number(null);
  return { title, cell, class: "number" };
}

const REPLY_COLUMNS = [
  { title: "Route", cell: (row) => row.route, class: "name" },
  checkColumn("No content", "empty"),
  checkColumn("Repetitive", "repetitive"),
  checkColumn("Broken tool call", "bad_tool_call"),
  checkColumn("Not the JSON asked for", "bad_json"),
  { title: "Finish reasons", cell: (row) => Object.entries(row.finishes).map(([reason, count]) => `${reason} ${number(count)}`).join(", ") },
];

function showVerdict(verdict, now) {
  byId("verdict").dataset.level = verdict.level;
  show(byId("headline"), badge(verdict.level), " ", verdict.headline);
  const age = verdict.since == null ? null : `It began ${span(now - verdict.since)} ago. `;
  const runbook = verdict.alert && html("a", { href: `runbook#${verdict.alert.toLowerCase()}`, "data-key": "runbook" }, `What to do: ${verdict.alert}`);
  const cause = verdict.cause && html("p", {}, html("b", {}, "Likely cause: "), html("a", { href: `runbook#${verdict.cause}`, "data-key": "cause" }, verdict.cause_title), `. ${verdict.advice}`);
  show(byId("evidence"), verdict.evidence.map((sentence) => html("p", {}, sentence)), cause, (age || runbook) && html("p", {}, age, runbook));
}

function conditionRow({ name, level, summary }) {
  return [html("dt", {}, html("b", {}, CONDITIONS[name] ?? name)), html("dd", {}, badge(level), " ", summary)];
}

function objectiveRow({ rule, level, summary, source, good, events }) {
  const total = events[source] ? ` Since the start, ${percent(good[source] / events[source])} of ${number(events[source])} were good, counted from ${source}.` : "";
  return conditionRow({ name: rule, level, summary: summary + total });
}

export function showTarget(target, now) {
  show(byId("target-name"), target.name);
  show(byId("target-server"), target.server ?? "not identified yet");
  showOrHide(byId("target-labels"), labelPairs(target.labels));
  showVerdict(target.verdict, now);
  showGpus(target.gpu);

  byId("tenants-section").hidden = !target.tenants.length;
  show(byId("tenants-since"), `since ${clock(target.tenants_since)}`);
  byId("uncounted").hidden = !target.tenants.some((row) => row.duration_seconds && !(row.input_tokens && row.output_tokens));
  show(byId("tenants"), table(TENANT_COLUMNS, target.tenants));
  byId("replies-section").hidden = !target.replies.length;
  show(byId("replies-since"), `since ${clock(target.tenants_since)}`);
  show(byId("replies"), table(REPLY_COLUMNS, target.replies));

  show(byId("conditions"), [...target.checks.map(conditionRow), ...target.objectives.map(objectiveRow)]);
  const advice = [...new Set(Object.values(target.advice))];
  byId("advice-section").hidden = !advice.length;
  show(byId("advice"), advice.map((sentence) => html("li", {}, sentence)));
}
