// The pieces that several pages have.
import { html, svg } from "./dom.js";
import { countsInWords, failuresIn, stateName, states } from "./format.js";

/** @param {string} path @param {Record<string, string | number | null | undefined>} query */
export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const text = given.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`).join("&");
  return text ? `${path}?${text}` : path;
}

/** @param {string} href @param {Child[]} children */
export const link = (href, ...children) => html("a", { href: `#/${href}` }, children);

/**
 * A user's text, which may run right to left without disturbing what is around it.
 * @param {string} text
 */
export const name = text => html("bdi", {}, text);

/** @param {string} text */
export const command = text => html("code", { class: "command" }, text);

/** @param {Child[]} children */
export const note = (...children) => html("p", { class: "note" }, children);

/** @param {string} title @param {Child} aside @param {Child[]} children */
export const card = (title, aside, ...children) =>
  html("section", { class: "card", "data-key": title, "aria-label": title },
    html("header", {}, html("h2", {}, title), aside), children);

/** @param {Child} title @param {Child[]} beside */
export const heading = (title, ...beside) =>
  html("div", { class: "heading" }, html("h1", { tabindex: -1 }, title), beside);

/** @param {string} title @param {Child[]} children */
export const empty = (title, ...children) => html("div", { class: "empty" }, html("h2", {}, title), children);

/** @param {string} state @param {string} [text] */
export const badge = (state, text = stateName(state)) => html("span", { class: `badge ${state}` }, text);

/** @param {Job} job */
export function jobBadge(job) {
  if (job.ended === null) return badge(job.running > 0 || job.waiting < job.total ? "running" : "waiting");
  return badge(job.ok === job.total ? "ok" : failuresIn(job) > 0 ? "failed" : "cancelled");
}

/**
 * Rectangles that share out a width. Even one failure in a million can be seen.
 * @param {Counts} counts
 */
export function shares(counts) {
  const total = states.reduce((sum, state) => sum + counts[state], 0);
  const present = states.filter(state => counts[state] > 0);
  const widthOf = (/** @type {State} */ state) => Math.max(counts[state] / total, 0.012);
  const scale = 100 / present.reduce((sum, state) => sum + widthOf(state), 0);
  let left = 0;
  return present.map(state => {
    const [x, width] = [left, widthOf(state) * scale];
    left += width;
    return svg("rect", { class: state, x: `${x}%`, width: `${width}%`, height: "100%" });
  });
}

/** @param {Counts} counts */
export const progress = counts =>
  svg("svg", { class: "bar", role: "img", "aria-label": countsInWords(counts) || "no tasks" }, shares(counts));

/** @param {number} fraction */
export const meter = fraction =>
  svg("svg", { class: "bar meter", "aria-hidden": "true" },
    svg("rect", { class: "running", width: `${Math.min(fraction, 1) * 100}%`, height: "100%" }));

/**
 * @template Row
 * @typedef {[title: string, classes: string, cell: (row: Row) => Child]} Column
 * The classes are "number", "wide", "grow", and "minor" for what a narrow window leaves out.
 */

/** @template Row @param {Row[]} rows @param {(row: Row) => string | number} keyOf @param {Column<Row>[]} columns */
export const table = (rows, keyOf, columns) =>
  html("div", { class: "scroll" }, html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([title, kind]) => html("th", { class: kind, scope: "col" }, title)))),
    html("tbody", {}, rows.map(row => html("tr", { "data-key": keyOf(row) },
      columns.map(([, kind, cell]) => html("td", { class: kind }, cell(row))))))));

/** @param {[text: string, href: string | false][]} steps */
export function pager(...steps) {
  const links = steps.flatMap(([text, href]) =>
    (href ? html("a", { class: "button", href: `#/${href}`, "data-key": text }, text) : []));
  return links.length > 0 && html("nav", { class: "pager", "aria-label": "Pages" }, links);
}

/**
 * A form with one field.
 * @param {string} label @param {string} action @param {(text: string) => void} act
 * @param {import("./dom.js").Attributes} attributes
 */
export function ask(label, action, act, attributes = {}) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (event.target instanceof HTMLFormElement) act(String(new FormData(event.target).get("text")));
  };
  return html("form", { class: "ask", onsubmit },
    html("input", { name: "text", "aria-label": label, placeholder: label, autocomplete: "off", ...attributes }),
    html("button", {}, action));
}

/** @template T @param {import("./source.js").Source<T>} source @param {(value: T) => Child} draw */
export function loaded(source, draw) {
  if (source.value !== undefined) return draw(source.value);
  const { problem } = source;
  return problem && problem.status !== 429 ? html("p", { class: "trouble", role: "alert" }, problem.message)
    : html("p", { class: "note loading" }, "Loading…");
}
