// What is being looked at lives in the address, so that Back, Forward and a copied link all work.

const VIEW_KEYS = ["search", "entry", "source", "state", "scope", "start", "delivery"];

/** The filters that no control can express, by their name in the address. Each has a label and a test. */
const scopes = new Map();

function currentView() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(VIEW_KEYS.map((key) => [key, given.get(key) ?? ""]));
}

function addressOf(changes) {
  const pairs = Object.entries({ ...currentView(), ...changes });
  return `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

/** Shows another view. With `replace`, Back passes over the present one. */
function go(changes, replace = false) {
  history[replace ? "replaceState" : "pushState"](null, "", addressOf(changes));
  drawView();
}

function drawView() {
  const view = currentView();
  drawTable(view);
  drawPanel(view.delivery);
}

/** Scrolls to a section, so that Back returns to where the page was. */
function jumpTo(section, changes = {}) {
  go(changes);
  $(section).scrollIntoView();
}

/** A real link to a delivery, which can be copied or opened in another tab. */
function deliveryLink(id, text) {
  const link = Object.assign(el("a.link", text), { href: `#${new URLSearchParams({ delivery: keyOf(id) })}` });
  link.onclick = (event) => {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go({ delivery: keyOf(id) });
  };
  return link;
}

/** For a failed delivery, a line with a link to the one that then loaded under its name. */
function mendedLine(id) {
  if (!(id in audit.mended)) return null;
  const [other, path] = audit.mended[id];
  return el("p.mended", "Mended by ", deliveryLink(other, `${path} (${column.hash[other]})`));
}
