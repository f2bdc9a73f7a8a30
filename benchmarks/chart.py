"""Draws the load times as an SVG bar chart."""

from collections.abc import Mapping
from html import escape

from benchmarks.figures import seconds
from benchmarks.loaders import OURS

_WIDTH, _LEFT, _LONGEST, _ROW = 720, 200, 440, 26
# The chart has a ground of its own, so it reads on any page, whatever the reader's system prefers.
_STYLE = """
text { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.ground { fill: #ffffff; stroke: #d1d9e0 } .bar { fill: #9aa4af } .ours { fill: #0969da }
.strong { font-weight: 600 } .quiet { fill: #59636e }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .quiet { fill: #9198a1 }
  .ground { fill: #0d1117; stroke: #3d444d } .bar { fill: #656c76 } .ours { fill: #4493f8 }
}
"""


def draw(panels: Mapping[str, Mapping[str, float]]) -> str:
    """One panel for each title, with a bar for each tool's seconds. All bars share one scale."""
    scale = _LONGEST / max(value for times in panels.values() for value in times.values())
    shapes, y = [], 10
    for title, times in panels.items():
        y += _ROW
        shapes.append(f'<text x="20" y="{y}" class="strong">{escape(title)}</text>')
        for name, value in sorted(times.items(), key=lambda item: item[1]):
            y += _ROW
            length = max(value * scale, 1)
            bar, text = ("ours", ' class="strong"') if name == OURS else ("bar", "")
            shapes += [
                f'<text x="{_LEFT - 10}" y="{y}" text-anchor="end"{text}>{escape(name)}</text>',
                f'<rect x="{_LEFT}" y="{y - 13}" width="{length:.1f}" height="17" rx="2" class="{bar}"/>',
                f'<text x="{_LEFT + length + 8:.1f}" y="{y}"{text}>{seconds(value)}</text>',
            ]
        y += 14
    caption = "Wall time of the whole process. Shorter is better. Bare DuckDB checks and records nothing."
    height = y + 36
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
            f'viewBox="0 0 {_WIDTH} {height}" role="img">',
            "<title>Seconds to load each workload into DuckDB</title>",
            f"<style>{_STYLE}</style>",
            f'<rect x="0.5" y="0.5" width="{_WIDTH - 1}" height="{height - 1}" rx="6" class="ground"/>',
            *shapes,
            f'<text x="20" y="{y + 18}" class="quiet">{caption}</text>',
            "</svg>\n",
        ]
    )
