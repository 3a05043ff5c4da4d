// One target's verdict, its GPUs, its conditions, and what is not known of it.

import { link } from "./address.js";
import { byId, html, show, showOrHide, table } from "./dom.js";
import { UNKNOWN, badge, clock, labelPairs, moment, number, percent, span } from "./format.js";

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

const HELD_BY = { heat: "heat", power_cap: "power cap", power_brake: "power brake", hardware: "hardware" };

const GPU_COLUMNS = [
  { title: "GPU", cell: (gpu) => gpu.name, class: "name" },
  { title: "Use", cell: (gpu) => percent(gpu.use), class: "number" },
  { title: "Clock, MHz", cell: (gpu) => number(gpu.clock_mhz), class: "number" },
  { title: "°C", cell: (gpu) => number(gpu.celsius), class: "number" },
  { title: "Watts", cell: (gpu) => number(gpu.watts), class: "number" },
  { title: "Clock held by", cell: (gpu) => (gpu.held_by ? gpu.held_by.map((why) => HELD_BY[why]).join(", ") || "nothing" : UNKNOWN) },
];

function showGpus(status) {
  byId("gpus-section").hidden = !status;
  if (!status) return;
  show(byId("gpu-energy"), status.joules_per_token == null ? null : `${number(status.joules_per_token)} joules a token`);
  show(byId("gpus"), status.gpus.length ? table(GPU_COLUMNS, status.gpus) : html("p", {}, status.note));
}

export const runbookLink = (alert) => alert && html("a", { href: `runbook#${alert.toLowerCase()}` }, `Runbook: ${alert}`);

function showVerdict({ verdict, incident }, context, now) {
  byId("verdict").dataset.level = verdict.level;
  const isRecovering = verdict.recovering_since != null;
  show(byId("headline"), badge(verdict.level), " ", verdict.headline, isRecovering ? ", and is recovering" : null);
  const line = (key, ...parts) => html("p", { "data-key": key }, parts);
  const cause = verdict.cause && [html("b", {}, "Likely cause: "), html("a", { href: `runbook#${verdict.cause}` }, verdict.cause_title), ". "];
  const age = verdict.since != null && `It began ${span(now - verdict.since)} ago.`;
  const recovery = isRecovering ? ` Nothing wrong has been seen since ${clock(verdict.recovering_since)}.` : "";
  const own = incident && html("a", { href: link({ incident }) }, "This incident");
  show(
    byId("evidence"),
    verdict.evidence.map((sentence) => html("p", {}, sentence)),
    verdict.condition && context ? line("context", context) : null,
    verdict.advice ? line("advice", cause, verdict.advice) : null,
    age ? line("age", age + recovery) : null,
    own || verdict.alert ? line("links", own, " ", runbookLink(verdict.alert)) : null,
  );
}

function conditionRow({ name, level, summary }) {
  return [html("dt", {}, html("b", {}, CONDITIONS[name] ?? name)), html("dd", {}, badge(level), " ", summary)];
}

function objectiveRow({ rule, level, summary, source, good, events, service }) {
  const total = events[source] ? ` Since the start, ${percent(good[source] / events[source])} of ${number(events[source])} were good, counted from ${source}.` : "";
  if (!service) return conditionRow({ name: rule, level, summary: summary + total });
  return conditionRow({ name: rule, level: service.level, summary: `Across ${service.name}: ${service.summary} On this replica: ${summary}${total}` });
}

export function showHead({ name, url, server, labels }) {
  show(byId("target-name"), name);
  show(byId("target-server"), [server ?? "not identified", url].filter(Boolean).join(", at "));
  showOrHide(byId("target-labels"), labelPairs(labels ?? {}));
}

export function showTarget(target, context, now) {
  showHead(target);
  showVerdict(target, context, now);
  showGpus(target.gpu);
  show(byId("conditions"), [...target.checks.map(conditionRow), ...target.objectives.map(objectiveRow)]);
  const advice = [...new Set(Object.values(target.advice))];
  byId("advice-section").hidden = !advice.length;
  show(byId("advice"), advice.map((sentence) => html("li", {}, sentence)));
}

// A target that has left keeps its past, and says in which state it left.
export function showGone(name, past, now) {
  const watched = past?.watched;
  showHead(watched ?? { name });
  byId("verdict").dataset.level = "unknown";
  show(byId("headline"), badge("unknown"), " ", watched || !past ? "It is not being watched" : "This sidecar has no target of this name");
  const when = watched?.left_at == null ? "" : `It left at ${moment(watched.left_at, now)}. `;
  show(byId("evidence"), watched ? html("p", {}, `${when}Its last verdict was `, badge(watched.level), ` ${watched.headline}.`) : null);
}
