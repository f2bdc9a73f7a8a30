// Deliveries by the time at which they were first seen. It runs up to the export, so that silence shows.

const MOST_BARS = 100;
const FEWEST_BARS = 24;
const [HOUR, DAY] = [3600, 86400];
const STEPS = [
  [60, "minute"],
  [600, "10 minutes"],
  [HOUR, "hour"],
  [6 * HOUR, "6 hours"],
  [DAY, "day"],
  [7 * DAY, "7 days"],
  [30 * DAY, "30 days"],
  [365 * DAY, "365 days"],
];

function drawTimeline() {
  if (!names.length) return $("#timeline .body").append(el("p.quiet", "Nothing has arrived yet."));
  const earliest = column.time.reduce((a, b) => Math.min(a, b));
  const latest = column.time.reduce((a, b) => Math.max(a, b), audit.written);
  const [step, unit] = STEPS.find(([size]) => (latest - earliest) / size < MOST_BARS) ?? STEPS.at(-1);
  const last = Math.floor(latest / step);
  const first = Math.min(Math.floor(earliest / step), last - FEWEST_BARS + 1);
  const barOf = (id) => Math.floor(column.time[id] / step) - first;
  const bars = Array.from({ length: last - first + 1 }, () => []);
  for (const id of everything) bars[barOf(id)].push(column.state[id]);
  const top = Math.max(...bars.map((states) => states.length));
  const label = (n) => moment((first + n) * step).slice(0, step < DAY ? 16 : 10);

  function drawBar(states, n) {
    if (!states.length) return el("span.bar");
    const counts = tally(states);
    const present = STATES.filter((state) => counts.has(state));
    const pieces = present.map((state) => {
      const piece = el(`i.${state}`);
      piece.style.height = `${(100 * counts.get(state)) / top}%`;
      return piece;
    });
    const scope = `${unit} from ${label(n)}`;
    scopes.set(scope, { label: scope, test: (id) => barOf(id) === n });
    const summary = present.map((state) => `${number(counts.get(state))} ${state}`).join(", ");
    return titled(button("bar", () => showDeliveries({ scope }), pieces), `${label(n)}: ${summary}`);
  }

  const seen = new Set(column.state);
  const ticks = [0, 0.5, 1].map((share) => el("span", label(Math.round(share * (bars.length - 1)))));
  $("#timeline .heading .quiet").textContent = `first seen, per ${unit}`;
  $("#timeline .legend").append(...STATES.filter((s) => seen.has(s)).map((s) => el("span", el(`i.${s}`), s)));
  $("#timeline .body").append(
    el("div.scale", el("span", number(top)), el("span", "0")),
    el("div.bars", bars.map(drawBar)),
    el("div.axis", ticks),
  );
}
