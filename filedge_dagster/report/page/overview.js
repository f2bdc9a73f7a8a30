// What needs attention: the verdict, the ranges, the failures and the findings.

const MOST_MARKS = 300;
const isOpen = (item) => item.reason == null;
const standing = audit.findings.filter(isOpen);
const failed = everything.filter((id) => column.state[id] === "failed");
const stillFailed = failed.filter((id) => column.present[id]);

function drawSummary() {
  const errors = standing.filter((finding) => finding.severity === "error").length;
  const troubles = [
    [stillFailed.length, "failed delivery", "failed deliveries"],
    [errors, "error"],
    [standing.length - errors, "warning"],
    [audit.unsentAlerts, "unsent alert"],
  ].filter(([n]) => n);
  const calm = names.length ? "Nothing needs attention" : "The audit is empty";
  const tone = stillFailed.length || errors ? "error" : troubles.length ? "warning" : names.length ? "sound" : "";
  const textContent = troubles.map((trouble) => counted(...trouble)).join(" · ") || calm;
  Object.assign($("#verdict"), { textContent, className: tone, hidden: false });

  const newest = column.time.reduce((a, b) => Math.max(a, b), 0);
  const arrival = newest ? ` The latest delivery came at ${moment(newest)}.` : "";
  $("#written").textContent = `As of ${moment(audit.written)} UTC.${arrival}`;

  const committed = everything.filter((id) => column.state[id] === "committed");
  const rows = `${counted(audit.loaded, "row")} loaded`;
  const waits = (id) => ["pending", "processing", "held"].includes(column.state[id]);
  const waiting = everything.filter(waits);
  const held = waiting.filter((id) => column.state[id] === "held").length;
  const gaps = standing.filter((finding) => finding.code === "range_gap").length;
  const refused = stillFailed.filter((id) => /^(range_overlap|export_restarted):/.test(column.error[id]));
  const overlaps = standing.filter((finding) => finding.code === "range_overlap").length + refused.length;
  const gone = failed.length - stillFailed.length;
  const whereabouts = gone ? `and ${number(gone)} since gone` : "still in their folders";
  scopes.set("waiting", { label: "waiting", test: waits });
  const list = (filters) => () => showDeliveries(filters);
  const jump = (section) => () => jumpTo(section);
  const tile = (label, n, note, tone, action) =>
    button(n ? `tile.${tone}` : "tile", action, el("span", label), el("b", number(n)), el("span.quiet", note));
  $("#tiles").append(
    tile("Committed", committed.length, rows, "plain", list({ state: "committed" })),
    tile("Waiting", waiting.length, `${number(held)} held`, "plain", list({ scope: "waiting" })),
    tile("Failed", stillFailed.length, whereabouts, "error", jump("#failures")),
    tile("Gaps", gaps, counted(overlaps, "overlap"), "error", jump("#ranges")),
    tile("Findings", standing.length, counted(errors, "error"), errors ? "error" : "warning", jump("#findings")),
  );
}

function drawRanges() {
  const troubledFirst = audit.strips.toSorted((a, b) => b.marks.some(isOpen) - a.marks.some(isOpen));
  const none = el("p.quiet", "No manifest gives offsets or cursors, so gaps cannot be told.");
  $("#ranges .body").append(audit.strips.length ? some(troubledFirst, 8, drawStrip) : none);
}

function drawStrip(strip) {
  const marks = strip.marks.toSorted((a, b) => isOpen(b) - isOpen(a) || b.place[0] - a.place[0]);
  const kind = (mark) => (isOpen(mark) ? mark.code : "acknowledged");
  const text = (mark) => (isOpen(mark) ? mark.message : `${mark.message} (acknowledged: ${mark.reason})`);
  const placed = (node, [left, width = 0]) => {
    node.style.setProperty("--left", `${100 * left}%`);
    node.style.setProperty("--width", `${100 * width}%`);
    return node;
  };
  // Of very many marks, one in each small stretch is enough. Open ones are drawn last, on top.
  const stretch = (mark) => Math.round(mark.place[0] * MOST_MARKS);
  const bySize = marks.toSorted((a, b) => isOpen(a) - isOpen(b) || a.place[1] - b.place[1]);
  const drawn = new Map(bySize.map((mark) => [`${kind(mark)} ${stretch(mark)}`, mark]));
  const about = [strip.part, `${counted(...strip.extent)} in ${strip.entry}`].filter(Boolean).join(" · ");
  return el(
    "div.stream",
    el("div", el("b", strip.source), el("p.quiet", about)),
    el(
      "div",
      el(
        drawn.size > 30 ? "div.strip.covered.crowded" : "div.strip.covered",
        strip.seams.filter(Boolean).map((left) => placed(el("span.seam"), [left])),
        [...drawn.values()].map((mark) => titled(placed(el(`span.mark.${kind(mark)}`), mark.place), text(mark))),
      ),
      el("div.axis", el("span", strip.first), el("span", strip.last)),
      some(marks, 3, (mark) => el("p.fault", el(`i.${kind(mark)}`), text(mark))),
    ),
  );
}

function drawFailures() {
  const owners = new Map();
  for (const id of failed) {
    // Without a manifest, the entry is the nearest thing to an owner.
    const key = sourceOf(id) ? column.owner[id] : `${column.owner[id]} ${column.entry[id]}`;
    if (!owners.has(key)) owners.set(key, newOwner(id));
    owners.get(key).ids.add(id);
    if (column.present[id]) owners.get(key).open.push(id);
  }
  const worstFirst = [...owners.values()].sort((a, b) => b.open.length - a.open.length);
  const none = el("p.quiet", "No delivery has failed.");
  $("#failures .body").append(failed.length ? some(worstFirst, 4, drawOwner) : none);
}

function newOwner(id) {
  const label = sourceOf(id) || `No source named, in ${column.entry[id]}`;
  const [scope, ids] = [`failed ${label} ${producerOf(id)}`, new Set()];
  scopes.set(scope, { label: `failed: ${label}`, test: (other) => ids.has(other) });
  return { label, scope, ids, open: [] };
}

function drawOwner({ label, scope, open, ...owner }) {
  const ids = [...owner.ids];
  const latest = open[0] ?? ids[0];
  const show = () => showDeliveries({ scope });
  const codes = [...tally(ids.map((id) => column.error[id].split(":")[0]))].sort((a, b) => b[1] - a[1]);
  const commonest = codes.slice(0, 5).map(([code, n]) => `${number(n)} × ${code}`);
  return el(
    "div.item",
    el(
      "div.heading",
      button("link", show, label),
      open.length > 0 && badge("failed", `${number(open.length)} failed`),
      ids.length > open.length && badge("gone", `${number(ids.length - open.length)} since gone`),
    ),
    el("p.quiet", [producerOf(latest), ...commonest].filter(Boolean).join(" · ")),
    el("p.message", column.error[latest]),
    mendedLine(latest),
  );
}

function drawFindings() {
  const accepted = audit.findings.filter((finding) => !isOpen(finding));
  $("#findings .body").append(standing.length ? some(standing, 4, drawFinding) : el("p.quiet", "None stands."));
  if (standing.length) {
    const command = el("code", 'filedge-dagster acknowledge ID --reason "…"');
    $("#findings .body").append(el("p.item.quiet", "To accept one: ", command));
  }
  if (accepted.length) {
    const label = el("summary", `${number(accepted.length)} acknowledged`);
    $("#findings .body").append(el("details", label, some(accepted, 10, drawFinding)));
  }
}

function drawFinding(finding) {
  return el(
    "div.item",
    el(
      "div.heading",
      el("b", finding.code),
      badge(isOpen(finding) ? finding.severity : "gone", finding.severity),
      el("span.quiet.aside", `id ${finding.id} · since ${moment(finding.raised).slice(0, 16)}`),
    ),
    el("p.message", finding.message),
    el("p.quiet", finding.path === finding.entry ? finding.entry : `${finding.entry} · ${finding.path}`),
    !isOpen(finding) && el("p", `Acknowledged: ${finding.reason}${finding.actor ? ` (by ${finding.actor})` : ""}`),
  );
}
