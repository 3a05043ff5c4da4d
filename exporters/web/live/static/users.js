// What users sent in the period and what they got: by tenant, against the objectives, and by route.

import { byId, html, show, showOrHide, table } from "./dom.js";
import { badge, counted, moment, number, seconds } from "./format.js";

const count = (title, name) => ({ title, cell: (row) => html("span", { class: name === "failed" && row.failed ? "bad" : null }, number(row[name])), class: "number" });

const TENANT_COLUMNS = [
  { title: "Tenant", cell: (row) => row.tenant, class: "name" },
  { title: "Route", cell: (row) => row.route ?? "all" },
  count("Requests", "requests"),
  count("Server failed", "failed"),
  count("Refused", "refused"),
  count("Hung up", "hung_up"),
  { title: "Mean first token", cell: (row) => seconds(row.ttft_seconds), class: "number", ofGeneration: true },
  { title: "Mean latency", cell: (row) => seconds(row.duration_seconds), class: "number" },
  { title: "Longest", cell: (row) => seconds(row.longest_seconds), class: "number" },
  count("Mean tokens in", "mean_input_tokens"),
  { ...count("Mean tokens out", "mean_output_tokens"), ofGeneration: true },
];

const SOURCES = { users: "all users", server: "all, by the server's count", probes: "all, by probes" };

// A share is rounded down, so that one which misses its target never reads as equal to it.
const share = (value) => `${Math.floor(1e4 * value + 1e-6) / 100}%`;

const OBJECTIVE_COLUMNS = [
  { title: "Objective", cell: (row) => row.rule, class: "name" },
  { title: "Whose", cell: (row) => row.whose ?? html("b", {}, SOURCES[row.source]), class: "name" },
  { title: "Result", cell: (row) => (row.is_met ? badge("ok", "✔ Met") : badge("fault", "✖ Missed")) },
  { title: "Good", cell: (row) => share(row.good / row.events), class: "number" },
  { title: "Needed", cell: (row) => `${Number((100 * row.target_ratio).toFixed(6))}%`, class: "number" },
  { title: "Missed", cell: (row) => `${number(row.events - row.good)} of ${number(row.events)}`, class: "number" },
];

function checkColumn(title, name) {
  const cell = ({ checks: { [name]: found } }) =>
    found ? html("span", { class: found[0] ? "bad" : null }, `${number(found[0])} of ${number(found[1])}`) : number(null);
  return { title, cell, class: "number", appliesTo: (row) => name in row.checks };
}

const REPLY_COLUMNS = [
  { title: "Route", cell: (row) => row.route, class: "name" },
  checkColumn("No content", "empty"),
  checkColumn("Repetitive", "repetitive"),
  checkColumn("Broken tool call", "bad_tool_call"),
  checkColumn("Not the JSON asked for", "bad_json"),
  checkColumn("Unusable vector or score", "bad_vector"),
  { title: "Finish reasons", cell: (row) => Object.entries(row.finishes).map(([reason, times]) => `${reason} ${number(times)}`).join(", "), class: "name", ofGeneration: true },
];

function showTable(id, columns, rows, keyOf) {
  byId(`${id}-section`).hidden = !rows.length;
  show(byId(id), table(columns, rows, (row) => ({ "data-key": keyOf(row) })));
}

export function showUsers(past, now) {
  const [start, end] = past.counted;
  const shown = (columns, rows) => columns.filter((column) => (column.appliesTo ? rows.some(column.appliesTo) : past.series.generates || !column.ofGeneration));
  show(byId("tenants-title"), past.incident ? "Who was hurt" : "Who sent the load");
  show(byId("tenants-when"), `requests that ended from ${moment(start, now)} to ${moment(Math.min(end, now), start)}`);
  const cost = past.incident ? null : past.cost;
  showOrHide(byId("cost"), cost ? `The replica cost ${number(cost.total)} in this time, of which ${number(cost.idle)} went on idle time. The rest is split by work.` : null);
  showTable("tenants", [...shown(TENANT_COLUMNS), ...(cost ? [count("Cost", "cost")] : [])], past.tenants, (row) => `${row.tenant} ${row.route}`);
  const hidden = past.tenant_count - past.tenants.length;
  showOrHide(byId("more-tenants"), hidden ? `${counted(hidden, "smaller row")} are left out. 'tokenpulse report' has all.` : null);
  byId("uncounted").hidden = !past.tenants.some((row) => row.duration_seconds && (row.mean_input_tokens == null || row.mean_output_tokens == null));
  show(byId("attainments-title"), past.shares_objectives ? "Objectives of the whole service in that time" : "Objectives in that time");
  showTable("attainments", OBJECTIVE_COLUMNS, past.attainments, (row) => `${row.rule} ${row.whose}`);
  showTable("replies", shown(REPLY_COLUMNS, past.replies), past.replies, (row) => row.route);
}
