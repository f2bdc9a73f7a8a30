// Every value reaches the page through these functions, and only ever as a text node.

const $ = (selector) => document.querySelector(selector);

const INVISIBLE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Spells out control characters, with which one name could pass for another. */
const printable = (text) =>
  String(text).replace(INVISIBLE, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** An element, from "tag.class.class". Children that are null or false are left out. */
function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat()) {
    if (child != null && child !== false) node.append(child instanceof Node ? child : printable(child));
  }
  return node;
}

function button(kind, action, ...children) {
  return Object.assign(el(`button.${kind}`, ...children), { type: "button", onclick: action });
}

const titled = (node, title) => Object.assign(node, { title: printable(title) });
const badge = (kind, text = kind) => el(`span.badge.${kind}`, text);

/** Draws the first few items, and more on request. */
function some(items, first, draw) {
  const list = el("div.list");
  const more = button("more", () => extend(100));
  let shown = 0;
  function extend(by) {
    more.before(...items.slice(shown, shown + by).map(draw));
    shown += by;
    more.textContent = `Show more (${number(items.length - shown)} left)`;
    if (shown >= items.length) more.remove();
  }
  list.append(more);
  extend(first);
  return list;
}

const number = (value) => (value == null ? "" : value.toLocaleString("en-US"));
const counted = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
const moment = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ");

function tally(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}
