// When each task ran, as a bar of its own, in the order of their starts.
import { html, svg } from "./dom.js";
import { duration, now, shortened } from "./format.js";
import { taskLink } from "./graph.js";
import { note } from "./widgets.js";

const tallest = 240;
const labelledPitch = 20;
const roundSteps = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900,
  1800, 3600, 7200, 14400, 21600, 43200, 86400];

/** @param {number} span */
function ticks(span) {
  const step = roundSteps.find(each => span / each <= 6) ?? Math.ceil(span / 6 / 86400) * 86400;
  return Array.from({ length: Math.floor((0.93 * span) / step) + 1 }, (_, index) => index * step);
}

/** @param {Overview} overview @param {import("./graph.js").Selection} selection */
export function timeline(overview, selection) {
  const bars = overview.tasks.flatMap(task => (task.started === null || task.state === "waiting" ? []
    : { task, from: task.started, to: Math.max(task.ended ?? now(), task.started) })).sort((a, b) => a.from - b.from);
  const start = bars[0]?.from;
  if (start === undefined) return note(overview.stride === 1 ? "No task has run." : "None of these has run.");
  const span = Math.max(...bars.map(bar => bar.to - start), 0.001);
  const pitch = Math.min(tallest / bars.length, labelledPitch);
  const height = bars.length * pitch + 4;
  const at = (/** @type {number} */ offset) => (offset / span) * 99.6;
  return html("div", { class: "timeline", role: "img", "aria-label": `A timeline of ${duration(span)}` },
    svg("svg", { width: "100%", height: height + 20 },
      ticks(span).map(offset => svg("g", {},
        svg("line", { x1: `${at(offset)}%`, x2: `${at(offset)}%`, y2: height + 16 }),
        svg("text", { class: "faint", x: `${at(offset)}%`, dx: 5, y: height + 15 }, offset ? duration(offset) : "0"))),
      bars.map(({ task, from, to }, row) => taskLink(task, selection, svg("rect", {
        class: task.state, x: `${at(from - start)}%`, width: `${Math.max(at(to - from), 0.3)}%`,
        y: row * pitch, height: Math.max(pitch * 0.75, 2), rx: pitch > 5 ? 2 : 0,
      }), pitch === labelledPitch && svg("text", {
        x: `${at(from - start)}%`, y: row * pitch + 12,
        ...(at(from - start) > 50 ? { dx: -6, "text-anchor": "end" } : { dx: 6 }),
      }, shortened(task.task, 23))))));
}
