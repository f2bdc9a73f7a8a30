"""Writes the figures into docs/performance.md, and draws its chart."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks import chart, machine
from benchmarks.cases import CASES
from benchmarks.figures import Figure

START, END = "<!-- figures:start -->", "<!-- figures:end -->"
HEADINGS = ["Case", "Measure", "Ours", "Other", "Result", "Peak MB"]
CHARTED = ("bulk", "small")
_IMAGE = "images/performance.svg"


def write(page: Path, results: Mapping[str, list[Figure]]) -> None:
    """Replace the rows of these cases. Other cases keep theirs, unless the hardware or a version changed."""
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    old, marker, after = rest.partition(END)
    if not marker:
        raise ValueError(f"{page} needs the comments {START} and {END}")
    setting = f"Hardware: {machine.hardware()}.\n\nVersions: {machine.versions()}."
    earlier = old.splitlines() if setting in old else []
    table = [_row(HEADINGS), _row(["---", "---", "--:", "--:", "--:", "--:"])]
    for case in CASES:
        if case in results:
            table += [_row([f"`{case}`", *figure.cells()]) for figure in results[case]]
        else:
            table += [line for line in earlier if line.startswith(f"| `{case}` |")]
    blocks = ["\n".join(table), setting]
    redraw = all(results.get(case) for case in CHARTED)
    if redraw:
        panels = {
            f"{case}: {CASES[case].__doc__}": {t.name: t.seconds for f in results[case] for t in f.timings}
            for case in CHARTED
        }
        (page.parent / _IMAGE).parent.mkdir(exist_ok=True)
        (page.parent / _IMAGE).write_text(chart.draw(panels), encoding="utf-8")
    if redraw or (earlier and _IMAGE in old and results.keys().isdisjoint(CHARTED)):
        blocks.insert(0, f"![Seconds that each tool takes to load the two workloads]({_IMAGE})")
    page.write_text("\n\n".join([before + START, *blocks, END + after]), encoding="utf-8")


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
