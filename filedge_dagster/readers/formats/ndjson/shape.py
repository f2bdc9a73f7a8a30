"""Learns the keys and value types of JSON records, and turns them into a schema for Arrow's parser.

Arrow could infer a schema, but keys that differ on every line would then take quadratic memory.
"""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from filedge_dagster.readers.names import NUMBER_TYPES, ColumnMatcher, fold
from filedge_dagster.readers.types.json_values import JsonNumber

_MOST_FIELDS = 2000


class _ShapeConflict(Exception):
    """No one shape fits all the records."""


class RecordShape:
    def __init__(self) -> None:
        self.keys: dict[str, Any] = {}
        """For each key a dict or list of the same, the type of a scalar, or None while only null was seen."""
        self.fields = 0

    def learn(self, records: Iterable[Any]) -> None:
        """Widens the shape to fit the records, or resets it if none fits them all."""
        try:
            for record in records:
                self._merged(self.keys, record)
        except _ShapeConflict:
            self.keys, self.fields = {}, 0

    def schema(self, keys: dict[str, str], matcher: ColumnMatcher) -> pa.Schema | None:
        """The schema, given each declared column's key. None if Arrow would alter some value."""
        sources = {key: source for source, key in keys.items()}
        fields = []
        for key, shape in (dict.fromkeys(sources) | self.keys).items():
            if key in sources:
                kind = _declared_type(shape, matcher.types[sources[key]])
            else:
                kind = None if fold(key) in matcher.folded else _arrow_type(shape)
            if kind is None or not key.isprintable():
                return None
            fields.append((key, kind))
        return pa.schema(fields)

    def _merged(self, shape: Any, value: Any) -> Any:
        kind = type(value)
        if value is None or shape is kind:
            return shape
        if kind is dict and (shape is None or type(shape) is dict):
            shape = {} if shape is None else shape
            for key, inner in value.items():
                self.fields += key not in shape
                if self.fields > _MOST_FIELDS:
                    raise _ShapeConflict
                shape[key] = self._merged(shape.get(key), inner)
            return shape
        if kind is list and (shape is None or type(shape) is list):
            shape = shape or [None]
            for inner in value:
                shape[0] = self._merged(shape[0], inner)
            return shape
        if shape is None:
            return kind
        raise _ShapeConflict


def _declared_type(shape: Any, types: set[str]) -> pa.DataType | None:
    if type(shape) in (dict, list):
        return None
    if shape is None:
        shape = JsonNumber if types <= NUMBER_TYPES else bool if types == {"boolean"} else str
    if shape is not JsonNumber:
        return _arrow_type(shape)
    if types == {"decimal"}:
        return pa.decimal128(38, 18)
    return pa.float64() if types == {"float"} else pa.int64()


def _arrow_type(shape: Any) -> pa.DataType:
    if type(shape) is dict:
        return pa.struct([(key.encode(errors="replace"), _arrow_type(inner)) for key, inner in shape.items()])
    if type(shape) is list:
        return pa.list_(_arrow_type(shape[0]))
    return pa.float64() if shape is JsonNumber else pa.bool_() if shape is bool else pa.string()
