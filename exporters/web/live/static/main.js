// Ask the sidecar what to show, again and again. Every address is relative, so the web UI works under any path prefix.

import { chosen, inPeriod, link, periodQuery } from "./address.js";
import { showCharts } from "./charts.js";
import { byId, html, show, showOrHide } from "./dom.js";
import { showFleet } from "./fleet.js";
import { clock, counted, LEVELS, span } from "./format.js";
import { showHappenings } from "./happenings.js";
import { showIncident } from "./incident.js";
import { showPeriod } from "./period.js";
import { requestsQuery, showRequests, showTrace } from "./requests.js";
import { showGone, showTarget } from "./target.js";
import { showUsers } from "./users.js";

const REFRESH_MS = 2000;
const HIDDEN_REFRESH_MS = 15000; // The tab's title still shows the verdict.
const LONGEST_REFRESH_MS = 60000;
const PATIENCE_MS = { "api/live": 5000 };
const PATIENCE_FOR_THE_PAST_MS = 30000;
const TITLES = { fleet: "fleet-title", trace: "requests-title" };

let round = 0; // This rises whenever the viewer moves on, which makes the answers on their way stale.
let timer = null;
let live = null;
let back = null; // This has what came from the history: `past` and `requests`, or an `error`.
let backDueAt = 0;
let lastHeard = null;
let listAddress = null;
let doings = 0; // This counts what the viewer has pressed, scrolled or focused.
const places = new Map(); // By address, this has where the viewer was when leaving it.

async function fetchJson(path, query) {
  const signal = AbortSignal.timeout(PATIENCE_MS[path] ?? PATIENCE_FOR_THE_PAST_MS);
  const reply = await fetch(`${path}?${new URLSearchParams(query)}`, { signal });
  const isOurs = reply.headers.get("Content-Type")?.startsWith("text/plain");
  if (!reply.ok) throw new Error(isOurs ? (await reply.text()).trim() : `it answered HTTP ${reply.status}`);
  return reply.json();
}

const reasonOf = (error) => (error.name === "Error" ? error.message : "it does not answer");
const targetName = () => chosen().target ?? live.target?.name;

function view() {
  const { incident, trace } = chosen();
  return incident ? "incident" : trace ? "trace" : targetName() ? "target" : "fleet";
}

async function loadBack() {
  const { incident, trace } = chosen();
  if (view() === "trace") return { requests: await fetchJson("api/requests", { trace_id: trace }) };
  const subject = incident ? { incident } : { ...periodQuery(), ...(targetName() && { target: targetName() }) };
  const past = await fetchJson("api/past", { ...subject, points: innerWidth > 700 ? 90 : 45 });
  const name = past.incident?.target ?? subject.target;
  return { past, requests: name && (await fetchJson("api/requests", requestsQuery(name, past))) };
}

function title() {
  const incident = back?.past?.incident;
  if (view() === "incident") return incident ? `${incident.headline} · ${incident.target}` : "Incident";
  if (view() === "trace") return "Trace";
  const worst = view() === "target" ? live.target && { name: live.target.name, level: live.target.verdict.level } : live.targets[0];
  return worst ? `${LEVELS[worst.level]} · ${worst.name}` : view() === "target" ? `Not watched · ${targetName()}` : "Nothing is watched";
}

function showFrame() {
  document.body.dataset.view = view();
  document.body.classList.toggle("has-no-past", !back || Boolean(back.error));
  document.body.classList.toggle("is-gone", view() === "target" && !live.target);
  showOrHide(byId("problem"), live.problem && `The sidecar itself has a problem: ${live.problem}.`);
  showOrHide(byId("troubles"), live.troubles.length ? live.troubles.map((sentence) => html("p", {}, sentence)) : null);
  showOrHide(byId("note"), live.note);
  showOrHide(byId("no-past"), back?.error && `The history cannot be shown: ${reasonOf(back.error)}.`);
  const isAlone = view() === "target" && live.target && live.target_count === 1;
  showOrHide(byId("back"), view() === "fleet" || isAlone ? null : `← ${live.target_count === 1 ? "The target now" : `All ${counted(live.target_count, "target")}`}`);
  byId("back").href = listAddress ?? inPeriod({});
  show(byId("updated"), `Updated ${clock(live.now)} UTC`);
  const kept = live.has_folder ? `keeps up to ${span(live.keep_seconds)} of history` : "keeps only a short history, in memory";
  show(byId("footer"), `tokenpulse ${live.version}. This sidecar ${kept}. All times are UTC.`);
  show(byId("requests-title"), view() === "trace" ? `Trace ${chosen().trace}` : "Requests");
  document.title = `${title()} · tokenpulse`;
}

function showAll() {
  showFrame();
  const { past, requests } = back ?? {};
  const advice = (view() === "target" && live.target?.advice) || {};
  if (view() === "fleet") showFleet(live);
  else if (view() === "target" && live.target) showTarget(live.target, past?.context, live.now);
  else if (view() === "target") showGone(targetName(), past, live.now);
  else if (view() === "trace" && requests) showTrace(requests, live.now);
  else if (past) showIncident(past, live.now);
  showPeriod(live, past);
  showCharts(past?.series ? { ...past, advice, endsNow: view() === "target" && !chosen().to } : null);
  if (past) showHappenings(past, live.now, view() === "fleet");
  if (past?.series) {
    showUsers(past, live.now);
    showRequests(past, requests, advice, live.now);
  }
}

function showTrouble(sentence) {
  document.body.classList.toggle("is-lost", Boolean(sentence));
  const age = lastHeard ? ` What you see is from ${clock(lastHeard)} UTC, and may no longer be true.` : "";
  showOrHide(byId("lost"), sentence && `${sentence}${age} It keeps trying.`);
  if (sentence) document.title = "No contact · tokenpulse";
}

function draw() {
  try {
    showAll();
  } catch (error) {
    showTrouble("This view could not draw what the sidecar sent. If that has been upgraded, reload.");
    throw error;
  }
}

// A long period changes slowly and costs more, so it is asked for less often. The verdict never waits for it.
async function refreshBack(ownRound) {
  backDueAt = Infinity;
  const answer = await loadBack().catch((error) => ({ error }));
  if (ownRound !== round) return;
  const isLost = document.body.classList.contains("is-lost");
  backDueAt = Date.now() + Math.min(100 * (answer.past?.series?.step ?? 0), LONGEST_REFRESH_MS) - REFRESH_MS;
  if (isLost || (answer.error && answer.error.name !== "Error" && back)) return;
  back = answer;
  draw();
}

async function refresh() {
  clearTimeout(timer);
  const ownRound = round;
  const before = live && targetName();
  const answer = await fetchJson("api/live", chosen().target ? { target: chosen().target } : {}).catch((error) => ({ error }));
  if (ownRound !== round) return;
  clearTimeout(timer);
  timer = setTimeout(refresh, document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
  if (answer.error) {
    showTrouble(`This view has lost the sidecar: ${reasonOf(answer.error)}.`);
    return;
  }
  const wasShown = live != null;
  live = answer;
  if (wasShown && before !== targetName()) return moveOn(); // The only target has gone, or has got company.
  lastHeard = live.now;
  showTrouble(null);
  draw();
  if (Date.now() >= backDueAt) await refreshBack(ownRound);
}

function moveOn() {
  round++;
  live = back = null;
  backDueAt = 0;
  return refresh();
}

addEventListener("hashchange", async (event) => {
  const from = new URL(event.oldURL).hash;
  const key = document.activeElement.closest("#targets [data-key]")?.dataset.key;
  const wasView = document.body.dataset.view;
  const wasTarget = new URLSearchParams(from.slice(1)).get("target") ?? undefined;
  places.set(from || "#", { y: scrollY, key });
  if (wasView === "fleet") listAddress = from || "#";
  byId("waterfall").close();
  const y = scrollY;
  const doingsBefore = doings;
  const address = location.hash;
  await moveOn();
  // The history can come late. A viewer who has begun to use the view by then keeps their place and their focus.
  if (!live || doings !== doingsBefore || location.hash !== address) return;
  if (view() === wasView && wasTarget === chosen().target && view() !== "incident") return scrollTo(0, y); // Only the period has changed.
  const place = places.get(location.hash || "#");
  const row = place?.key && byId("targets").querySelector(`[data-key="${CSS.escape(place.key)}"] a`);
  (row || byId(TITLES[view()] ?? "target-name")).focus({ preventScroll: true });
  scrollTo(0, place?.y ?? 0);
});
for (const doing of ["focusin", "keydown", "pointerdown", "wheel"]) addEventListener(doing, () => doings++, { passive: true });
addEventListener("choice", () => {
  if (live && view() === "fleet") return draw();
  round++;
  backDueAt = 0;
  refresh();
});
byId("trace").addEventListener("keydown", ({ key, target: { value } }) => {
  if (key === "Enter" && value.trim()) location.assign(link({ trace: value.match(/[0-9a-f]{32}/i)?.[0] ?? value.trim() }));
});
document.addEventListener("visibilitychange", refresh);
history.scrollRestoration = "manual";
refresh();
