// A job's graph, from left to right: its tasks while they are few, and else its stages.
import { html, svg } from "./dom.js";
import { counted, countsInWords, shortened, stateName } from "./format.js";
import { shares } from "./widgets.js";

/** @typedef {{level: number, parents: number[]}} Vertex */
/** @typedef {{width: number, height: number, across: number, down: number, rows: number}} Shape */

// `across` and `down` are the least gaps, and a level wraps after `rows`.
const shapes = {
  box: { width: 168, height: 26, across: 32, down: 8, rows: Infinity },
  dot: { width: 14, height: 14, across: 32, down: 4, rows: 16 },
  stage: { width: 88, height: 46, across: 24, down: 12, rows: Infinity },
};
const mostBoxes = { down: 12, across: 6 };
const margin = 3;
const widestGap = 160;
const letterWidth = 7.4;
const lineHeight = 16;

/** @param {Vertex[]} vertices The indexes of those in each level. */
function levelsOf(vertices) {
  const levels = [...new Set(vertices.map(vertex => vertex.level))].sort((a, b) => a - b);
  return levels.map(level => vertices.flatMap((vertex, index) => (vertex.level === level ? index : [])));
}

/**
 * Each vertex goes near the mean height of its parents, which keeps most edges from crossing.
 * @param {Vertex[]} vertices @param {Shape} shape
 */
function layOut(vertices, shape) {
  const levels = levelsOf(vertices);
  const places = vertices.map(() => ({ x: 0, y: 0 }));
  const columnsOf = (/** @type {number[]} */ level) => Math.max(Math.ceil(level.length / shape.rows), 1);
  const rows = Math.max(...levels.map(level => Math.ceil(level.length / columnsOf(level))));
  const pitch = { x: shape.width + shape.down, y: shape.height + shape.down };
  const room = Math.min(innerWidth, 1200) - 120 - levels.reduce((sum, level) => sum + columnsOf(level) * pitch.x, 0);
  const across = Math.max(Math.min(Math.floor(room / Math.max(levels.length - 1, 1)), widestGap), shape.across);
  const pull = (/** @type {number} */ index) => {
    const parents = vertices[index]?.parents ?? [];
    return parents.reduce((sum, parent) => sum + (places[parent]?.y ?? 0), 0) / Math.max(parents.length, 1);
  };
  let left = margin;
  for (const level of levels) {
    const columns = columnsOf(level);
    const top = margin + ((rows - Math.ceil(level.length / columns)) * pitch.y) / 2;
    level.map(index => ({ index, pull: pull(index) })).sort((a, b) => a.pull - b.pull).forEach(({ index }, rank) => {
      places[index] = { x: left + (rank % columns) * pitch.x, y: top + Math.floor(rank / columns) * pitch.y };
    });
    left += columns * pitch.x - shape.down + across;
  }
  return { places, width: left - across + margin, height: rows * pitch.y - shape.down + 2 * margin };
}

/**
 * @template {Vertex} V
 * @param {V[]} vertices @param {Shape} shape @param {string} label @param {(vertex: V) => Element} draw
 */
function diagram(vertices, shape, label, draw) {
  const { places, width, height } = layOut(vertices, shape);
  const curves = vertices.flatMap((vertex, index) => vertex.parents.map(parent => {
    const [from, to] = [places[parent], places[index]];
    if (!from || !to) return "";
    const [x, middle] = [from.x + shape.width, to.x - Math.min((to.x - from.x - shape.width) / 2, widestGap / 2)];
    const [y0, y1] = [from.y + shape.height / 2, to.y + shape.height / 2];
    return `M${x} ${y0}C${middle} ${y0} ${middle} ${y1} ${to.x} ${y1}`;
  }));
  return html("div", { class: "scroll graph", tabindex: 0, role: "img", "aria-label": label },
    svg("svg", { width, height },
      svg("path", { class: "edges", d: curves.join("") }),
      vertices.map((vertex, index) =>
        svg("g", { transform: `translate(${places[index]?.x} ${places[index]?.y})` }, draw(vertex)))));
}

/**
 * The list of tasks has the same links for the keyboard.
 * @param {Attempt} task @param {Selection} selection @param {Child[]} children
 */
export const taskLink = (task, selection, ...children) =>
  svg("a", { class: task.index === selection.index && "chosen", href: selection.hrefOf(task.index), tabindex: -1 },
    svg("title", {}, `${task.task}: ${stateName(task.state)}`), children);

/** @typedef {{index: number | null, hrefOf: (index: number) => string}} Selection */

/** @param {Overview} overview @param {Selection} selection */
function taskGraph(overview, selection) {
  const tasks = overview.tasks.map(task => ({ level: 0, parents: [], ...task }));
  const levels = levelsOf(tasks);
  const hasRoom = levels.length <= mostBoxes.across && levels.every(level => level.length <= mostBoxes.down);
  const shape = hasRoom ? shapes.box : { ...shapes.dot, rows: levels.length > 1 ? shapes.dot.rows : 6 };
  const { width, height } = shape;
  return diagram(tasks, shape, `A graph of ${counted(tasks.length, "task")}`, task => taskLink(task, selection,
    svg("rect", { class: `${task.state} ${hasRoom ? "box" : "dot"}`, width, height, rx: hasRoom ? 6 : 3 }),
    hasRoom && [svg("circle", { class: task.state, cx: 13, cy: 13, r: 4 }),
      svg("text", { x: 24, y: 17 }, shortened(task.task, 23))]));
}

/** @param {Stage} stage */
function stageName({ name, first_level: first, last_level: last }) {
  if (name !== "") return name;
  return first === last ? `Level ${first + 1}` : `Levels ${first + 1}–${last + 1}`;
}

/** @param {Stage[]} stages */
function stageGraph(stages) {
  const vertices = stages.map(stage => {
    const [name, counts] = [stageName(stage), countsInWords(stage)];
    const lines = [shortened(name, 20), ...counts.split(", ")];
    return { ...stage, level: stage.first_level, title: `${name}: ${counts}`, lines };
  });
  const longest = Math.max(...vertices.flatMap(stage => stage.lines.map(line => line.length)));
  const width = Math.max(Math.ceil(longest * letterWidth) + 24, shapes.stage.width);
  const height = shapes.stage.height + lineHeight * (Math.max(...vertices.map(stage => stage.lines.length)) - 1);
  const label = vertices.map(stage => stage.title).join(". ");
  return diagram(vertices, { ...shapes.stage, width, height }, label, stage => svg("g", { class: "stage" },
    svg("title", {}, stage.title),
    svg("rect", { class: "box", width, height, rx: 8 }),
    stage.lines.map((line, row) =>
      svg("text", { class: row === 0 ? "strong" : "faint", x: 10, y: 21 + row * lineHeight }, line)),
    svg("svg", { x: 10, y: height - 16, width: width - 20, height: 6 }, shares(stage))));
}

/** @param {Overview} overview @param {Selection} selection */
export const graph = (overview, selection) =>
  (overview.stride === 1 ? taskGraph(overview, selection) : stageGraph(overview.stages));
