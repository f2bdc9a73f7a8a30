// The searchable table. Only one page of it is ever in the document.

const PAGE = 25;
const view = { matches: everything, start: 0, scope: null };
const CHOICES = { entry: (id) => column.entry[id], source: sourceOf, state: (id) => column.state[id] };

function startTable() {
  for (const [name, valueOf] of Object.entries(CHOICES)) {
    const counts = [...tally(everything.map(valueOf))].filter(([value]) => value);
    for (const [value, n] of counts.sort(([a], [b]) => (a < b ? -1 : 1))) {
      $(`#${name}`).append(Object.assign(el("option", `${value} (${number(n)})`), { value }));
    }
    $(`#${name}`).onchange = applyFilters;
  }
  $("#search").oninput = applyFilters;
  $("#clear").onclick = () => setFilters({});
  $("#newer").onclick = () => drawPage(view.start - PAGE);
  $("#older").onclick = () => drawPage(view.start + PAGE);
  applyFilters();
}

/** `scope` is a filter that no control can express: a label and a test. */
function setFilters({ state = "", scope = null }) {
  for (const name of ["search", "entry", "source"]) $(`#${name}`).value = "";
  $("#state").value = state;
  view.scope = scope;
  applyFilters();
}

function showDeliveries(filters) {
  setFilters(filters);
  $("#deliveries").scrollIntoView();
}

function applyFilters() {
  const tests = Object.entries(CHOICES).flatMap(([name, valueOf]) => {
    const wanted = $(`#${name}`).value;
    return wanted ? [(id) => valueOf(id) === wanted] : [];
  });
  if (view.scope) tests.push(view.scope.test);
  if ($("#search").value) tests.push(matcher($("#search").value));
  view.matches = tests.reduce((ids, test) => ids.filter(test), everything);
  $("#scope").hidden = !view.scope;
  $("#scope").textContent = printable(view.scope?.label ?? "");
  $("#clear").disabled = !tests.length;
  $("#matches").textContent = (tests.length ? `${number(view.matches.length)} of ` : "") + number(names.length);
  drawPage(0);
}

function drawPage(start) {
  const ids = view.matches.slice(start, start + PAGE);
  view.start = start;
  $("#deliveries tbody").replaceChildren(...ids.map(drawRow));
  const none = names.length ? "No delivery matches." : "The audit has no deliveries yet.";
  $("#shown").textContent = ids.length ? `${number(start + 1)}–${number(start + ids.length)}, newest first` : none;
  $("#newer").disabled = start === 0;
  $("#older").disabled = start + PAGE >= view.matches.length;
}

function drawRow(id) {
  const [path, ...copies] = pathsOf(id);
  const others = copies.length > 1 ? ` and ${number(copies.length - 1)} more` : "";
  const row = el(
    "tr",
    el(
      "td",
      titled(button("link", null, path || column.hash[id]), path),
      copies.length > 0 && el("p.quiet", `also seen as ${copies[0]}${others}`),
      column.error[id] !== "" && titled(el("p.quiet", column.error[id]), column.error[id]),
    ),
    el("td", badge(column.state[id])),
    el("td", column.entry[id]),
    titled(el("td", sourceOf(id)), sourceOf(id)),
    el("td.number", number(column.rows[id])),
    el("td", moment(column.time[id])),
    el("td", el("code", column.hash[id])),
  );
  row.onclick = () => openDelivery(id);
  return row;
}
