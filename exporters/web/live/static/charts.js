// The five charts of a target, and the controls that they share.

import { drawChart, pointUnder } from "./chart.js";
import { byId, offer } from "./dom.js";
import { number, percent, seconds } from "./format.js";
import { PHASES, UNSPLIT } from "./phases.js";

const SMALL = 120;
const LARGE = 370;

let target = null; // This has the series of a period, with its incidents and events.
let chosenGroup = null; // This is null until the viewer has chosen.
let cursorTime = null;

const total = (values) => values.reduce((sum, value) => sum + (value ?? 0), 0);
const hasPhases = (group) => total(group.latency) > 2 * total(group.unsplit);

// Divide one column by another, with each added up over the groups.
function ratios(groups, above, below) {
  return Array.from({ length: target.points }, (_, index) => {
    const count = total(groups.map((group) => group[below][index]));
    return count ? total(groups.map((group) => group[above][index])) / count : null;
  });
}

// A group with phases is best, and then one of users. Among equals, the group with the most requests wins.
function bestGroup() {
  const prefer = (groups, isBetter) => (groups.some(isBetter) ? groups.filter(isBetter) : groups);
  const best = prefer(prefer(target.groups, hasPhases), (group) => group.source !== "probe");
  return best.toSorted((a, b) => total(b.finished) - total(a.finished))[0];
}

function phasesChart(group) {
  const lacksPhases = group && total(group.unsplit) > 0;
  return {
    title: "Where the time goes",
    detail: group && `${group.title}: means of the same requests`,
    lines: group ? [{ title: "latency", values: group.latency, ink: "ink-text" }] : [],
    bars: group ? [...PHASES, UNSPLIT].map((phase) => ({ ...phase, values: group[phase.key] })) : [],
    format: seconds,
    least: 0.01,
    height: innerWidth > 1120 ? LARGE : 220,
    reason: target.advice.probes ?? "No request has succeeded in this period.",
    remark: lacksPhases ? target.advice[`phases_${group.mode}`] : null,
  };
}

function speedChart() {
  const { speed, expected_speed: expected } = target.totals;
  return {
    title: "Speed",
    detail: target.generates ? "tokens/s a stream" : "input tokens/s of a probe",
    lines: [
      { title: "usual at this load", values: expected, ink: "ink-dashed" },
      { title: "measured", values: speed, ink: "ink-main" },
    ],
    format: number,
    least: 1,
    height: SMALL,
    reason: target.advice.tokens_stream ?? target.advice.probes ?? "No speed has been measured in this period.",
    remark: !total(expected) ? "The usual speed was not known in this period." : null,
  };
}

function firstTokenChart(users, probes) {
  const longest = Array.from({ length: target.points }, (_, index) => Math.max(0, ...users.map((group) => group.longest_ttft[index])) || null);
  return {
    title: "First token",
    detail: "with the queue",
    lines: [
      { title: "probes", values: ratios(probes, "ttft", "streamed"), ink: "ink-dashed" },
      { title: "users' worst", values: longest, ink: "ink-dotted" },
      { title: "users' mean", values: ratios(users, "ttft", "streamed"), ink: "ink-main" },
    ],
    format: seconds,
    least: 0.01,
    height: SMALL,
    reason: target.advice.probes ?? "No stream has had a first token in this period.",
  };
}

function loadChart() {
  return {
    title: "Load",
    detail: "requests in the server",
    lines: [
      { title: "running", values: target.totals.running, ink: "ink-main" },
      { title: "queued", values: target.totals.waiting, ink: "ink-dotted" },
    ],
    format: number,
    least: 3,
    height: SMALL,
    reason: target.advice.metrics ?? "The server has not reported its load in this period.",
  };
}

// Spans show few failures, so they give no error rate.
function errorsChart(users, probes) {
  const tapped = users.filter((group) => group.source === "tap");
  const hangUps = ratios(tapped, "hung_up", "finished");
  return {
    title: "Failures",
    detail: "share of requests",
    lines: [
      { title: "probes", values: ratios(probes, "failed", "finished"), ink: "ink-dashed" },
      { title: "server's count", values: ratios([target.totals], "failed", "finished"), ink: "ink-dotted" },
      { title: "users who hung up", values: hangUps.some(Boolean) ? hangUps : [], ink: "ink-text" },
      { title: "users", values: ratios(tapped, "failed", "finished"), ink: "ink-fault" },
    ],
    format: percent,
    least: 0.1,
    height: SMALL,
    reason: users.length ? target.advice.users : "No request has ended in this period.",
  };
}

function cursorPoint() {
  const point = Math.floor((cursorTime - target.start) / target.step);
  return cursorTime != null && point >= 0 && point < target.points ? point : null;
}

export function showCharts(past) {
  if (!past) chosenGroup = cursorTime = null;
  const groups = past?.series.groups.map((group) => ({ ...group, ...group.columns }));
  target = past && { ...past, ...past.series, totals: past.series.server, groups };
  draw();
}

function draw() {
  if (!target) return;
  const group = target.groups.find((each) => each.title === chosenGroup) ?? bestGroup();
  offer(byId("group"), target.groups.map((each) => [each.title, each.title]), group?.title ?? "None yet");
  const axis = { ...target, cursor: cursorPoint() };
  const probes = target.groups.filter((each) => each.source === "probe");
  const users = target.groups.filter((each) => each.source !== "probe");
  drawChart(byId("chart-phases"), axis, phasesChart(group));
  drawChart(byId("chart-speed"), axis, speedChart());
  byId("chart-ttft").hidden = !target.generates;
  if (target.generates) drawChart(byId("chart-ttft"), axis, firstTokenChart(users, probes));
  drawChart(byId("chart-load"), axis, loadChart());
  drawChart(byId("chart-errors"), axis, errorsChart(users, probes));
}

function moveCursor(point) {
  if (!target || point === cursorPoint()) return; // The target may have gone from under the pointer.
  cursorTime = point == null ? null : target.start + (point + 0.5) * target.step;
  draw();
}

function onKey(event) {
  if (!target) return;
  const last = target.points - 1;
  const point = cursorPoint() ?? target.points;
  const moves = { ArrowLeft: Math.max(point - 1, 0), ArrowRight: Math.min(point + 1, last), Home: 0, End: last, Escape: null };
  if (!(event.key in moves)) return;
  event.preventDefault();
  moveCursor(moves[event.key]);
}

const charts = byId("charts");
for (const name of ["pointermove", "pointerdown"]) {
  charts.addEventListener(name, (event) => target && moveCursor(pointUnder(event, target.points)));
}
charts.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && moveCursor(null));
charts.addEventListener("blur", () => moveCursor(null));
charts.addEventListener("keydown", onKey);
addEventListener("resize", draw);
byId("group").addEventListener("change", (event) => {
  chosenGroup = event.target.value;
  draw();
});
