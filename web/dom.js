// Builds and updates elements. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => void)>} Attributes */

const handlers = ["onclick", "onsubmit"];

/** @param {Element} element @param {Child} child */
function append(element, child) {
  if (child === null || child === undefined || child === false || child === "") return;
  if (child instanceof Node) element.append(child);
  else if (typeof child === "object") child.forEach(each => append(element, each));
  else element.append(String(child));
}

/** @param {Element} element @param {Attributes} attributes @param {Child} children */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (typeof value === "function") Reflect.set(element, name, value);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  append(element, children);
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/** @param {Node} shown @param {Node} wanted */
function update(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  for (const name of handlers) Reflect.set(shown, name, Reflect.get(wanted, name));
  patch(shown, wanted);
}

/**
 * Gives `shown` the children of `wanted` with few changes, so that focus, selection and scrolling outlast an update.
 * An element with a data-key is never reused for another key, so what is under the pointer keeps its meaning.
 * @param {Element} shown @param {Element} wanted
 */
export function patch(shown, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  const kindOf = (/** @type {Node} */ node) => `${node.nodeName} ${keyOf(node)}`;
  for (const node of [...shown.childNodes].reverse()) {
    if (!spare.get(kindOf(node))?.push(node)) spare.set(kindOf(node), [node]);
  }
  const children = [...wanted.childNodes].map(node => {
    const old = spare.get(kindOf(node))?.pop();
    if (old) update(old, node);
    return old ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = shown.firstChild;
  for (const node of children) {
    if (node === next) next = next.nextSibling;
    else shown.insertBefore(node, next);
  }
}
