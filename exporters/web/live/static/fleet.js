// The list of targets, the worst first.

import { byId, html, show } from "./dom.js";
import { badge, labelPairs, LEVELS, span } from "./format.js";

let latest = null;

function row(target, now) {
  const since = target.since == null ? "" : `, for ${span(now - target.since)}`;
  const learning = target.learning_seconds_left == null ? null : `${span(target.learning_seconds_left)} of learning left`;
  const about = [target.server ?? "not identified yet", labelPairs(target.labels), learning].filter(Boolean);
  const link = html(
    "a",
    { class: "card", href: `#${new URLSearchParams({ target: target.name })}`, "data-level": target.level, "data-key": target.name },
    badge(target.level),
    html("span", {}, html("b", {}, target.name), about.map((text) => html("span", { class: "quiet" }, text))),
    html("span", {}, target.headline + since, html("span", { class: "quiet" }, target.evidence)),
  );
  return html("li", {}, link);
}

function matches(target, words) {
  const text = [target.name, target.server, labelPairs(target.labels), target.headline, LEVELS[target.level]].join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

export function showFleet(document = latest) {
  latest = document;
  const { targets, now } = latest;
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const shown = targets.filter((target) => matches(target, words));
  const counts = Object.keys(LEVELS).map((level) => [level, targets.filter((target) => target.level === level).length]);
  show(byId("fleet-title"), shown.length < targets.length ? `${shown.length} of ${targets.length} targets` : `${targets.length} targets`);
  show(byId("fleet-counts"), counts.filter(([, count]) => count).map(([level, count]) => badge(level, `${LEVELS[level]}: ${count}`)));
  const whyNone = targets.length ? "No target matches the filter." : "Nothing is watched.";
  show(byId("targets"), shown.length ? shown.map((target) => row(target, now)) : html("li", {}, whyNone));
}

byId("filter").addEventListener("input", () => showFleet());
