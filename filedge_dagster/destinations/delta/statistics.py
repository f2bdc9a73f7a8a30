"""Writes the statistics by which readers skip a Delta table's files."""

import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from filedge_dagster.destinations.lake.format import NewFile

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def statistics(file: NewFile, schema: pa.Schema) -> str:
    """Returns the JSON for the file's entry in the log."""
    lows, highs = {}, {}
    for name, (_, low, high) in file.bounds.items():
        if low is not None and high is not None:
            kind = schema.field(name).type
            try:
                lows[name], highs[name] = _as_json(low, kind, 0), _as_json(high, kind, 999)
            except OverflowError:  # It is outside the years 1 to 9999.
                continue
    nulls = {name: bounds.nulls for name, bounds in file.bounds.items()}
    return json.dumps({"numRecords": file.rows, "minValues": lows, "maxValues": highs, "nullCount": nulls})


def _as_json(value: int | str, kind: pa.DataType, rounding: int) -> int | str:
    """Times are given in milliseconds. `rounding` is added to their microseconds first."""
    if isinstance(value, str) or pa.types.is_integer(kind):
        return value
    if pa.types.is_date(kind):
        return (_EPOCH + timedelta(days=value)).date().isoformat()
    moment = _EPOCH + timedelta(microseconds=value + rounding)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z" if kind.tz else "")
