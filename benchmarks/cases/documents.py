"""How memory grows with one JSON or XML document."""

import json
import math
import os
import time
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from benchmarks import loaders, rows
from benchmarks.figures import Figure, memory_within
from benchmarks.harness import Harness
from benchmarks.landings import Landing

_PROBE_ROWS = 2000
_ENDS = {
    "json": ('{"page": 1, "data": {"items": [', ",", "]}}"),
    "xml": ('<?xml version="1.0"?><Document xmlns="urn:example">', "", "</Document>"),
}
"""What comes before, between and after the records. The whole document is one line."""


class Document(Landing):
    """A landing with one document and no sidecar."""

    def pipeline(self) -> dict[str, Any]:
        records = "data.items" if self.format == "json" else "Order"
        return {**super().pipeline(), "records": records, "source_manifest": "optional"}


def memory(harness: Harness) -> list[Figure]:
    """Peak memory on one JSON or XML document of 1 GB, and on one of 100 MB"""
    figures = []
    for kind in _ENDS:
        with harness.folder() as home:
            (probe,) = _generate(home / "probe", kind, _PROBE_ROWS).paths()
            count = math.ceil(harness.scaled(1e9) / 10 / probe.stat().st_size * _PROBE_ROWS)
            whole, tenth = _generate(home / "whole", kind, count * 10), _generate(home / "tenth", kind, count)
            name = kind.upper()
            times = harness.race([loaders.ours(whole, name), loaders.ours(tenth, f"A tenth of the {name}")])
        figures.append(
            memory_within(f"Peak memory on {name} against a tenth of the size", *times.values(), 1.3)
        )
    return figures


def _generate(folder: Path, kind: str, count: int) -> Document:
    folder.mkdir()
    path, (start, between, end) = folder / f"orders.{kind}", _ENDS[kind]
    query = rows.generated(0, count)
    with rows.connect() as connection, path.open("w", encoding="utf-8") as file:
        sums = rows.sums(connection, f"({query})")
        connection.execute(f"select to_json(line) from ({query}) line")
        file.write(start)
        separator = ""
        while lines := connection.fetchmany(10_000):
            file.write(
                separator + between.join(line if kind == "json" else _element(line) for (line,) in lines)
            )
            separator = between
        file.write(end)
    os.utime(path, (time.time() - 3600,) * 2)
    return Document(folder, kind, 1, sums)


def _element(line: str) -> str:
    values = json.loads(line, parse_float=str).items()
    children = (f"<{name}>{escape(str(value))}</{name}>" for name, value in values if value is not None)
    return f"<Order>{''.join(children)}</Order>"
