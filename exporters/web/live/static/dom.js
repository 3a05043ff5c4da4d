// Build elements. A string always becomes a text node, so nothing that a server or a user wrote is read as markup.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const keyOf = (node) => node.dataset?.key;
const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data && !(old.parentElement.closest("p, dd") && isSelected(old))) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames().filter((each) => !fresh.hasAttribute(each))) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  updateChildren(old, [...fresh.childNodes]);
}

function updateChildren(parent, fresh) {
  const keyed = new Map([...parent.children].filter(keyOf).map((node) => [keyOf(node), node]));
  const unkeyed = [...parent.childNodes].filter((node) => !keyOf(node));
  const wanted = fresh.map((node) => {
    const old = keyOf(node) ? keyed.get(keyOf(node)) : unkeyed.shift();
    keyed.delete(keyOf(node));
    if (old?.nodeName !== node.nodeName) return node;
    update(old, node);
    return old;
  });
  const staying = new Set(wanted);
  for (const node of [...parent.childNodes].filter((each) => !staying.has(each))) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Change an element's content in place, so that a click, the focus and a selection all outlast a refresh.
// A child with a `data-key` stays the same element when it moves. A sentence holds still while it is selected.
export function show(element, ...children) {
  const focused = document.activeElement;
  updateChildren(element, [...html("div", {}, children).childNodes]);
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

export function showOrHide(element, text) {
  element.hidden = !text;
  show(element, text || null);
}

// `options` has pairs of a value and its title. A choice that is no longer offered stays, so that it never changes unasked.
export function offer(select, options, chosen) {
  const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  show(select, all.map(([value, title]) => html("option", { value }, title)));
  if (select.value !== chosen) select.value = chosen;
}

// Each column has a `title`, a `cell` function and an optional `class`.
export function table(columns, rows, rowAttributes = () => ({})) {
  const head = columns.map((column) => html("th", { scope: "col", class: column.class }, column.title));
  const cells = (row) => columns.map((column) => html("td", { class: column.class, "data-title": column.title }, column.cell(row)));
  const body = rows.map((row) => html("tr", rowAttributes(row), cells(row)));
  return html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body));
}
