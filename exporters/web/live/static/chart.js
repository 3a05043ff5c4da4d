// Draw one chart. All charts share a time axis, its incidents and a cursor. A missing value is a gap, and never 0.

import { html, show, svg } from "./dom.js";
import { clock, dateAndTime } from "./format.js";

const MARGIN = { left: 48, right: 6, top: 14, bottom: 18 };
const DAY = 86400;
const TICK_SECONDS = [10, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 10800, 21600, 43200, DAY, 2 * DAY, 7 * DAY, 30 * DAY];
const PIXELS_FOR_A_TICK = 70;
const CARD_PADDING = 26;
const NARROWEST = 160;

const isKnown = (value) => value != null;

// Return a round step that cuts the range up to `most` into at most so many parts.
function roundStep(most, parts) {
  const power = 10 ** Math.floor(Math.log10(most / parts));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step * parts >= most);
}

function scales(axis, chart, width, height) {
  const stacked = (index) => chart.bars.reduce((sum, bar) => sum + (bar.values[index] ?? 0), 0);
  const values = [...chart.lines.flatMap((line) => line.values), ...Array.from({ length: axis.points }, (_, index) => stacked(index))];
  const most = Math.max(chart.least, ...values.filter(isKnown));
  const step = roundStep(most, height > 200 ? 5 : 3);
  const top = Math.ceil(most / step - 1e-9) * step;
  const pointWidth = (width - MARGIN.left - MARGIN.right) / axis.points;
  const atPoint = (index) => MARGIN.left + Math.min(Math.max(index, 0), axis.points) * pointWidth;
  return {
    pointWidth,
    atPoint,
    atTime: (time) => atPoint((time - axis.start) / axis.step),
    y: (value) => MARGIN.top + (1 - value / top) * (height - MARGIN.top - MARGIN.bottom),
    levels: Array.from({ length: Math.round(top / step) + 1 }, (_, index) => index * step),
  };
}

function grid(axis, chart, scale, width, height) {
  const marks = scale.levels.flatMap((level) => [
    svg("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: scale.y(level), y2: scale.y(level) }),
    svg("text", { x: MARGIN.left - 5, y: scale.y(level) + 4, "text-anchor": "end" }, level ? chart.format(level) : "0"),
  ]);
  const length = axis.points * axis.step;
  const every = TICK_SECONDS.find((tick) => (tick / length) * width >= PIXELS_FOR_A_TICK) ?? TICK_SECONDS.at(-1);
  for (let time = Math.ceil(axis.start / every) * every; time < axis.start + length; time += every) {
    const x = scale.atTime(time);
    marks.push(svg("line", { class: "grid", x1: x, x2: x, y1: scale.y(0), y2: scale.y(0) + 4 }));
    const label = time % DAY === 0 && every >= 3600 ? dateAndTime(time).slice(5, 10) : clock(time, every < 60);
    if (x < width - 24) marks.push(svg("text", { x, y: height - 3, "text-anchor": "middle" }, label));
  }
  return marks;
}

// Incidents are bands and events are small marks. Each says what it is when it is pointed at.
function happenings(axis, scale) {
  const bands = axis.incidents.flatMap((incident) => {
    const x = scale.atTime(incident.start);
    const box = { x, width: Math.max(scale.atTime(incident.end ?? Infinity) - x, 2), y: MARGIN.top, height: scale.y(0) - MARGIN.top };
    return [
      svg("rect", { class: "band", ...box }, svg("title", {}, incident.headline)),
      svg("rect", { class: "band-edge", ...box, y: MARGIN.top - 4, height: 3 }),
    ];
  });
  const marks = axis.events.map((event) => svg("path", { class: "event", d: `M${scale.atTime(event.at) - 4} 1h8l-4 7z` }, svg("title", {}, event.text)));
  return [bands, marks];
}

function bars(axis, chart, scale) {
  const marks = [];
  const gap = scale.pointWidth > 5 ? 1 : 0;
  for (let index = 0; index < axis.points; index++) {
    let base = 0;
    for (const bar of chart.bars.filter((each) => each.values[index])) {
      const top = base + bar.values[index];
      const box = { x: scale.atPoint(index), width: scale.pointWidth - gap, y: scale.y(top), height: scale.y(base) - scale.y(top) };
      marks.push(svg("rect", { ...box, ...bar.look }));
      base = top;
    }
  }
  return marks;
}

// Return how many points may lie between two values of a series, going by its own usual spacing.
function reach(values) {
  const known = values.flatMap((value, index) => (isKnown(value) ? [index] : []));
  const gaps = known.slice(1).map((index, place) => index - known[place]).sort((a, b) => a - b);
  return 2 * (gaps[Math.floor((gaps.length - 1) / 2)] ?? 1);
}

// A line bridges only the gaps that its spacing explains. A value with no neighbour is a dot.
function line(series, scale) {
  const runs = [];
  const longestGap = reach(series.values);
  let previous = -Infinity;
  series.values.forEach((value, index) => {
    if (!isKnown(value)) return;
    if (index - previous > longestGap) runs.push([]);
    runs.at(-1).push([scale.atPoint(index + 0.5), scale.y(value)]);
    previous = index;
  });
  return runs.map((run) =>
    run.length > 1
      ? svg("polyline", { class: `line ${series.ink}`, points: run.join(" ") })
      : svg("circle", { class: `dot ${series.ink}`, cx: run[0][0], cy: run[0][1], r: 2.5 }),
  );
}

// Without a cursor, this is the last point that has a value, if that is recent.
function shownPoint(axis, series) {
  if (axis.cursor != null) return axis.cursor;
  const last = series.values.findLastIndex(isKnown);
  return last >= axis.points - 1 - reach(series.values) ? last : -1;
}

function legend(axis, chart) {
  const entry = (series, mark) => {
    // The parts of a stack are read at the same point as its line, so that they add up to it.
    const value = series.values[shownPoint(axis, chart.bars.length ? chart.lines[0] : series)];
    const swatch = svg("svg", { width: 18, height: 11, "aria-hidden": true }, mark);
    return html("span", {}, swatch, `${series.title} `, axis.endsNow || axis.cursor != null ? html("b", {}, chart.format(value)) : null);
  };
  return html(
    "div",
    { class: "legend" },
    chart.lines.map((series) => entry(series, svg("polyline", { class: `line ${series.ink}`, points: "1,6 17,6" }))),
    chart.bars.map((series) => entry(series, svg("rect", { width: 18, height: 11, ...series.look }))),
  );
}

// `chart` has a `title`, `lines`, `bars`, a `format`, the `least` top of its scale, a `height`,
// a `reason` for the case that it has no value, and an optional `remark`.
export function drawChart(figure, axis, chart) {
  const hasValues = (series) => series.values.some(isKnown);
  chart = { ...chart, lines: chart.lines.filter(hasValues), bars: (chart.bars ?? []).filter(hasValues) };
  const when = axis.cursor == null ? "" : ` at ${(axis.points * axis.step > DAY / 2 ? dateAndTime : clock)(axis.start + axis.cursor * axis.step)}`;
  const caption = html("figcaption", {}, chart.title, " ", html("span", { class: "quiet" }, chart.detail, when));
  if (!chart.lines.length && !chart.bars.length) {
    show(figure, caption, html("p", { class: "reason" }, chart.reason));
    return;
  }
  const width = Math.max(figure.clientWidth - CARD_PADDING, NARROWEST);
  const scale = scales(axis, chart, width, chart.height);
  const x = scale.atPoint((axis.cursor ?? 0) + 0.5);
  const plot = svg(
    "svg",
    { class: "plot", viewBox: `0 0 ${width} ${chart.height}`, role: "img", "aria-label": chart.title },
    happenings(axis, scale),
    grid(axis, chart, scale, width, chart.height),
    bars(axis, chart, scale),
    chart.lines.map((series) => line(series, scale)),
    axis.cursor == null ? null : svg("line", { class: "cursor", x1: x, x2: x, y1: MARGIN.top, y2: scale.y(0) }),
  );
  show(figure, caption, legend(axis, chart), plot, chart.remark && html("p", { class: "reason" }, chart.remark));
}

// Return the index of the point under a pointer, or null if it is over none.
export function pointUnder(event, points) {
  const box = event.target.closest("figure")?.querySelector(".plot")?.getBoundingClientRect();
  if (!box) return null;
  const index = Math.floor(((event.clientX - box.left - MARGIN.left) / (box.width - MARGIN.left - MARGIN.right)) * points);
  return index >= 0 && index < points ? index : null;
}
