"""Takes the rows back out of a quarantine file, ours or Filedge's."""

from collections.abc import Iterable, Iterator

import webencodings

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import Limits
from filedge_dagster.readers.types import json_values


def quarantined_rows(lines: Iterable[bytes], name: str, limits: Limits) -> Iterator[bytes]:
    """Each row as a line of NDJSON, with every digit as it was."""
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            entry = json_values.parse(
                webencodings.decode(line, webencodings.UTF8, "strict")[0], limits.nesting + 1, allow_nan=True
            )
        except (ValueError, json_values.TooDeep):
            entry = None
        if not isinstance(entry, dict) or not isinstance(entry.get("row"), dict):
            raise BadInput("malformed_quarantine", f"{name}: line {number}: not a JSON object with a `row`")
        yield json_values.dump(entry["row"]).encode(errors="backslashreplace") + b"\n"
