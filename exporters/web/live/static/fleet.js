// The list of targets, the worst first.

import { choose, chosen, inPeriod } from "./address.js";
import { byId, html, show } from "./dom.js";
import { badge, counted, labelPairs, LEVELS, span } from "./format.js";

function row(target, now) {
  const since = target.since == null ? "" : `, for ${span(now - target.since)}${target.recovering_since == null ? "" : ", and recovering"}`;
  const learning = target.learning_seconds_left == null ? null : `${span(target.learning_seconds_left)} of learning left`;
  const about = [target.server ?? "not identified yet", labelPairs(target.labels), learning].filter(Boolean);
  const link = html(
    "a",
    { class: "card", href: inPeriod({ target: target.name }), "data-level": target.level },
    badge(target.level),
    html("span", {}, html("b", {}, target.name), about.map((text) => html("span", { class: "quiet" }, text))),
    html("span", {}, target.headline + since, html("span", { class: "quiet" }, target.evidence)),
  );
  return html("li", { "data-key": target.name }, link);
}

// A label and a level have to match whole. Any other word may be a part of the text.
function matches(target, word) {
  if (Object.hasOwn(LEVELS, word)) return target.level === word;
  const pairs = Object.entries(target.labels).map(([name, value]) => `${name}=${value}`.toLowerCase());
  if (word.includes("=")) return pairs.some((pair) => (word.endsWith("=") ? pair.startsWith(word) : pair === word || pair.startsWith(`${word} `)));
  return [target.name, target.server, ...pairs, target.headline, LEVELS[target.level]].join(" ").toLowerCase().includes(word);
}

export function showFleet({ targets, now }) {
  const filter = chosen().filter ?? "";
  if (byId("filter").value !== filter) byId("filter").value = filter;
  const shown = targets.filter((target) => filter.toLowerCase().split(/\s+/).every((word) => matches(target, word)));
  const counts = Object.keys(LEVELS).map((level) => [level, targets.filter((target) => target.level === level).length]);
  show(byId("fleet-title"), `${shown.length < targets.length ? `${shown.length} of ` : ""}${counted(targets.length, "target")}`);
  show(byId("fleet-counts"), counts.filter(([, count]) => count).map(([level, count]) => badge(level, `${LEVELS[level]}: ${count}`)));
  const whyNone = targets.length ? "No target matches the filter." : "Nothing is watched.";
  show(byId("targets"), shown.length ? shown.map((target) => row(target, now)) : html("li", {}, whyNone));
}

byId("filter").addEventListener("input", (event) => choose({ filter: event.target.value }));
