// The panel that shows all that is known of one delivery.

const panel = $("#details");
panel.onclick = (event) => event.target === panel && panel.close();

async function openDelivery(id) {
  const details = await detailsOf(id);
  const name = Object.assign(el("h2", pathsOf(id)[0] || details.hash), { id: "details-name" });
  const table = audit.table ?? details.table;
  const hasRows = table && column.state[id] === "committed" && column.rows[id] != null;
  panel.replaceChildren(
    el(
      "article",
      el("div.heading", name, badge(column.state[id]), button("close", () => panel.close(), "Close")),
      column.error[id] !== "" && el(`p.cause.${column.state[id]}`, column.error[id]),
      facts(id, details),
      part("History", details.history, drawEvent),
      part("Sightings", details.sightings, drawSighting),
      manifests(details),
      hasRows && [el("h3", "Its rows"), el("pre.query", rowsQuery(table, details.hash))],
    ),
  );
  panel.showModal();
  panel.scrollTop = 0;
}

function facts(id, details) {
  const pairs = [
    ["Entry", column.entry[id]],
    ["Source", sourceOf(id)],
    ["Producer", producerOf(id)],
    ["Producer's run", column.run[id]],
    ["Table", details.table],
    ["Rows", number(column.rows[id])],
    ["Quarantined", details.quarantined && `${counted(details.quarantined, "row")} in ${details.quarantine}`],
    ["Size", details.size != null && counted(details.size, "byte")],
    ["Failed attempts", details.attempts],
    ["Content hash", el("code", details.hash)],
  ];
  return el("dl", pairs.flatMap(([label, value]) => (value ? [el("dt", label), el("dd", value)] : [])));
}

function part(title, items, draw) {
  const list = items.length ? some(items.toReversed(), 20, draw) : el("p.quiet", "None yet.");
  return el(`div.${title.toLowerCase()}`, el("h3", title), list);
}

function drawEvent([at, event, run, path, detail]) {
  const where = [path, run && `run ${run}`].filter(Boolean).join(" · ");
  return el("div.step", el("time", moment(at)), el("div", el("b", event), " ", detail, el("p.quiet", where)));
}

function drawSighting([at, path, present, outcome, range, findings]) {
  const notes = [outcome ?? "not dealt with yet", present ? "still there" : "gone or changed since", range];
  const lines = findings.map((finding) => el("p", finding));
  return el(
    "div.step",
    el("time", moment(at)),
    el("div", el("b", path), el("p.quiet", notes.filter(Boolean).join(" · ")), lines),
  );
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

function rowsQuery(table, hash) {
  const quoted = (name) => (/^[A-Za-z_]\w*$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`);
  const name = (/^([^.]+)\.(.+)$/s.exec(table)?.slice(1) ?? [table]).map(quoted).join(".");
  return `SELECT * FROM ${name}\nWHERE _source_file_hash = '${hash.replaceAll("'", "''")}';`;
}
