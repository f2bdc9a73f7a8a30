"""What a trailer with a control total costs, and what columns from the path and rules cost."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from benchmarks import landings, loaders, rows
from benchmarks.figures import Figure, within
from benchmarks.harness import Harness
from benchmarks.landings import Landing

_RULES: dict[str, dict[str, Any]] = {
    "quantity": {"min": 1, "max": 1000},
    "amount": {"min": -200},
    "due_on": {"min": "2024-01-01"},
    "paid": {"allowed": [True, False]},
    "note": {"pattern": r".+ ref \d+"},
}


class WithTrailers(Landing):
    def pipeline(self) -> dict[str, Any]:
        return {**super().pipeline(), "trailer_record": r"TRL,(?P<record_count>\d+),(?P<sum_amount>[-\d.]+)"}


class WithPathAndRules(Landing):
    def pipeline(self) -> dict[str, Any]:
        settings = super().pipeline()
        columns = [column | _RULES.get(column["source"], {}) for column in settings["columns"]]
        columns += [
            {"source": "feed", "from": "path", "type": "string"},
            {"source": "batch", "from": "path", "type": "integer"},
        ]
        return {**settings, "path_regex": r"(?P<feed>\w+)-(?P<batch>\d+)", "columns": columns}


def trailer(harness: Harness) -> list[Figure]:
    """The bulk load with a count and a control total in each file's trailer"""
    plain = landings.bulk(harness)
    each = plain.sums["rows"] // plain.files
    home, sums = harness.input(
        f"trailers-{each}", lambda home: _with_trailers(home, plain.files, each), __file__, *landings.RECIPES
    )
    landing = WithTrailers(home / "landing", "csv", plain.files, sums)
    times = harness.race([loaders.ours(landing, "With trailers"), loaders.ours(plain)])
    claimed, bare = times.values()
    return within("Time with a trailer and a control total", claimed, bare, 1.1)


def rules(harness: Harness) -> list[Figure]:
    """The bulk load with two columns from the path, and rules on five columns"""
    plain = landings.bulk(harness)
    times = harness.race([loaders.ours(WithPathAndRules(*plain), "With path and rules"), loaders.ours(plain)])
    checked, bare = times.values()
    return within("Time with columns from the path and rules", checked, bare, 1.15)


def _with_trailers(home: Path, files: int, rows_each: int) -> rows.Sums:
    """Writes a landing whose files end in a trailer, and whose sidecars describe them with it."""
    landing = landings.generate(home, "csv", files, rows_each)
    with rows.connect() as connection:
        for number, path in enumerate(landing.paths()):
            query = (
                f"select sum(amount::decimal(18,2)) from ({rows.generated(number * rows_each, rows_each)})"
            )
            ((total,),) = connection.execute(query).fetchall()
            settled, sidecar = path.stat().st_mtime, path.with_name(f"{path.name}.manifest.json")
            data = path.read_bytes() + f"TRL,{rows_each},{total}\n".encode()
            event = json.loads(sidecar.read_text())
            event["run"]["facets"]["_filedgeManifest"]["content_sha256"] = hashlib.sha256(data).hexdigest()
            event["outputs"][0]["outputFacets"]["outputStatistics"]["size"] = len(data)
            for file, content in ((path, data), (sidecar, json.dumps(event).encode())):
                file.write_bytes(content)
                os.utime(file, (settled, settled))
    return landing.sums
