// The searchable table. Only one page of it is ever in the document.

const PAGE = 25;
const CHOICES = { entry: (id) => column.entry[id], source: sourceOf, state: (id) => column.state[id] };
const NO_FILTERS = { search: "", entry: "", source: "", state: "", scope: "", start: 0 };
let drawnTable;

function startTable() {
  for (const [name, valueOf] of Object.entries(CHOICES)) {
    const counts = [...tally(everything.map(valueOf))].filter(([value]) => value);
    for (const [value, n] of counts.sort(([a], [b]) => (a < b ? -1 : 1))) {
      $(`#${name}`).append(Object.assign(el("option", `${value} (${number(n)})`), { value }));
    }
    $(`#${name}`).onchange = (event) => go({ [name]: event.target.value, start: 0 });
  }
  // A search is one step back, however many letters it has.
  $("#search").oninput = (event) => go({ search: event.target.value, start: 0 }, currentView().search !== "");
  $("#clear").onclick = () => go(NO_FILTERS);
}

const showDeliveries = (filters) => jumpTo("#deliveries", { ...NO_FILTERS, ...filters });

function drawTable({ delivery, ...view }) {
  // Left as it is, the table keeps the focus for when a delivery's panel closes.
  if (drawnTable === JSON.stringify(view)) return;
  drawnTable = JSON.stringify(view);
  const scope = scopes.get(view.scope);
  const tests = Object.entries(CHOICES).flatMap(([name, valueOf]) =>
    view[name] ? [(id) => valueOf(id) === view[name]] : [],
  );
  if (scope) tests.push(scope.test);
  if (view.search) tests.push(matcher(view.search));
  const matches = tests.reduce((ids, test) => ids.filter(test), everything);
  for (const name of ["search", ...Object.keys(CHOICES)]) $(`#${name}`).value = view[name];
  $("#scope").hidden = !scope;
  $("#scope").textContent = printable(scope?.label ?? "");
  $("#clear").disabled = !tests.length;
  $("#matches").textContent = (tests.length ? `${number(matches.length)} of ` : "") + number(names.length);
  const start = Number.parseInt(view.start);
  drawPage(matches, start > 0 && start < matches.length ? start : 0);
}

function drawPage(matches, start) {
  const ids = matches.slice(start, start + PAGE);
  $("#deliveries tbody").replaceChildren(...ids.map(drawRow));
  const none = names.length ? "No delivery matches." : "The audit has no deliveries yet.";
  $("#shown").textContent = ids.length ? `${number(start + 1)}–${number(start + ids.length)}, newest first` : none;
  const turn = (by) => () => go({ start: Math.max(start + by, 0) });
  Object.assign($("#newer"), { disabled: start === 0, onclick: turn(-PAGE) });
  Object.assign($("#older"), { disabled: start + PAGE >= matches.length, onclick: turn(PAGE) });
}

function drawRow(id) {
  const [path, ...copies] = pathsOf(id);
  const others = copies.length > 1 ? ` and ${number(copies.length - 1)} more` : "";
  const row = el(
    "tr",
    el(
      "td",
      titled(button("link", null, path || column.hash[id]), path),
      column.values[id] !== "" && el("p.quiet", column.values[id]),
      copies.length > 0 && el("p.quiet", `also seen as ${copies[0]}${others}`),
      column.error[id] !== "" && titled(el("p.quiet", column.error[id]), column.error[id]),
      mendedLine(id),
    ),
    el("td", badge(column.state[id])),
    titled(el("td", column.entry[id]), column.entry[id]),
    titled(el("td", sourceOf(id)), sourceOf(id)),
    el("td.number", number(column.rows[id])),
    el("td", moment(column.time[id])),
    el("td", el("code", column.hash[id])),
  );
  row.onclick = () => go({ delivery: keyOf(id) });
  return row;
}
