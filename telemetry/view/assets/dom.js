// Describes elements, and brings the document in line with a description.
// Elements are reused, so focus and selected text outlive an update. Strings
// only ever become text nodes or attribute values, never markup.
"use strict";

const byId = (id) => document.getElementById(id);

// h describes an element. The properties `key` (identity among siblings) and
// `css` are special; the rest are attributes. Falsy children are left out.
function h(tag, props, ...children) {
  const { key, css = {}, ...attributes } = props ?? {};
  return { tag, key, css, attributes, children };
}

const SVG_TAGS = new Set(["svg", "path"]);
const descriptions = new WeakMap();
const kindOf = (d) => (typeof d === "string" ? "#text" : `${d.tag} ${d.key ?? ""}`);

// patch makes the children of parent match the descriptions.
function patch(parent, ...children) {
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const kind = kindOf(descriptions.get(node) ?? "");
    if (!spare.has(kind)) spare.set(kind, []);
    spare.get(kind).push(node);
  }
  const nodes = children.flat(Infinity).filter(Boolean).map((d) => update(spare.get(kindOf(d))?.pop(), d));
  // Remove first: then the nodes that stay need not move, which would blur them.
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// show is patch for an element that is hidden while it has no children.
function show(parent, ...children) {
  patch(parent, children);
  parent.hidden = !parent.firstChild;
}

function update(node, d) {
  if (typeof d === "string") {
    if (node && node.data !== d) node.data = d;
    return node ?? document.createTextNode(d);
  }
  node ??= SVG_TAGS.has(d.tag) ? document.createElementNS("http://www.w3.org/2000/svg", d.tag) : document.createElement(d.tag);
  const old = descriptions.get(node);
  applyChanges(old?.attributes, d.attributes, (name, value) =>
    value == null ? node.removeAttribute(name) : node.setAttribute(name, value));
  applyChanges(old?.css, d.css, (name, value) => node.style.setProperty(name, value ?? ""));
  descriptions.set(node, d);
  if (d.children.length || node.firstChild) patch(node, d.children);
  return node;
}

function applyChanges(before = {}, after, set) {
  for (const name in before) if (!(name in after)) set(name, null);
  for (const name in after) if (after[name] !== before[name]) set(name, after[name]);
}
