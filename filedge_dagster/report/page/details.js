// The panel that shows all that is known of one delivery.

const panel = $("#details");
const closePanel = () => go({ delivery: "" });
panel.onclick = (event) => event.target === panel && closePanel();
panel.oncancel = closePanel;

async function drawPanel(key) {
  if (!key) return panel.close();
  const id = everything.findIndex((other) => keyOf(other) === key);
  const details = id >= 0 && (await detailsOf(id));
  if (key !== currentView().delivery) return;
  if (details) {
    drawDelivery(id, details);
  } else {
    const name = Object.assign(el("h2", `This report has no delivery ${key}`), { id: "details-name" });
    panel.replaceChildren(el("article", el("div.heading", name, button("close", closePanel, "Close"))));
  }
  if (!panel.open) panel.showModal();
  panel.scrollTop = 0;
}

function drawDelivery(id, details) {
  const name = Object.assign(el("h2", pathsOf(id)[0] || details.hash), { id: "details-name" });
  const table = audit.table ?? details.table;
  const hasRows = table && column.state[id] === "committed" && column.rows[id] != null;
  panel.replaceChildren(
    el(
      "article",
      el("div.heading", name, badge(column.state[id]), button("close", closePanel, "Close")),
      column.error[id] !== "" && el(`p.cause.${column.state[id]}`, column.error[id]),
      mendedLine(id),
      facts(id, details),
      part("History", details.history, drawEvent),
      part("Sightings", details.sightings, drawSighting),
      details.members.length > 0 && el("div.members", el("h3", "Members"), some(details.members, 20, drawMember)),
      manifests(details),
      hasRows && [el("h3", "Its rows"), el("pre.query", rowsQuery(table, details.hash, sharesHash(id) ? details.rowValues : {}))],
    ),
  );
}

const sharesHash = (id) =>
  everything.some((n) => n !== id && column.hash[n] === column.hash[id] && column.entry[n] === column.entry[id]);

function facts(id, details) {
  const pairs = [
    ["Entry", column.entry[id]],
    ["Source", sourceOf(id)],
    ["Producer", producerOf(id)],
    ["Producer's run", column.run[id]],
    ["Values", column.values[id]],
    ["Table", details.table],
    ["Rows", number(column.rows[id])],
    ["Quarantined", details.quarantined && `${counted(details.quarantined, "row")} in ${details.quarantine}`],
    ["Size", details.size != null && counted(details.size, "byte")],
    ["Failed attempts", details.attempts],
    ["Content hash", el("code", details.hash)],
    ["Delivery id", details.id && el("code", details.id)],
  ];
  return el("dl", pairs.flatMap(([label, value]) => (value ? [el("dt", label), el("dd", value)] : [])));
}

function part(title, items, draw) {
  const list = items.length ? some(items.toReversed(), 20, draw) : el("p.quiet", "None yet.");
  return el(`div.${title.toLowerCase()}`, el("h3", title), list);
}

function drawEvent([at, event, run, path, detail, actor]) {
  const where = [actor && `by ${actor}`, path, run && `run ${run}`].filter(Boolean).join(" · ");
  return el("div.step", el("time", moment(at)), el("div", el("b", event), " ", detail, el("p.quiet", where)));
}

function drawSighting([at, path, present, outcome, range, findings, claims, archived]) {
  const place = present ? "still there" : archived ? `archived as ${archived}` : "gone or changed since";
  const notes = [outcome ?? "not dealt with yet", place, range];
  const lines = [...findings.map((finding) => el("p", finding)), some(claims, 6, (claim) => el("p.claim", claim))];
  return el(
    "div.step",
    el("time", moment(at)),
    el("div", el("b", path), el("p.quiet", notes.filter(Boolean).join(" · ")), lines),
  );
}

function drawMember([name, size, hash]) {
  return el("div.step", el("span.quiet", counted(size, "byte")), el("div", el("b", name), el("p", el("code", hash))));
}

function manifests(details) {
  const places = new Map(details.sightings.map((sighting) => [sighting.at(-1), sighting]));
  const draw = (n, position) => {
    const [at, path] = places.get(n);
    const label = el("summary", `${path}, as seen at ${moment(at)}`);
    return Object.assign(el("details", label, el("pre", details.manifests[n])), { open: position === 0 });
  };
  const newestFirst = Array.from(details.manifests.keys()).reverse();
  const list = newestFirst.length ? some(newestFirst, 5, draw) : el("p.quiet", "None came with it.");
  return el("div.manifests", el("h3", "Raw manifest"), list);
}

function rowsQuery(table, hash, values) {
  const quoted = (name) => (/^[A-Za-z_]\w*$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`);
  const name = (/^([^.]+)\.(.+)$/s.exec(table)?.slice(1) ?? [table]).map(quoted).join(".");
  const equals = (left, text) => `${left} = '${text.replaceAll("'", "''")}'`;
  const others = Object.entries(values).map(([key, text]) => equals(`"${key.replaceAll('"', '""')}"`, text));
  return `SELECT * FROM ${name}\nWHERE ${[equals("_source_file_hash", hash), ...others].join("\n  AND ")};`;
}
