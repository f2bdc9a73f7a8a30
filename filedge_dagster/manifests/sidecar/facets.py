"""Reads the OpenLineage facets in which a sidecar describes its data. They are shown, and never checked."""

import json
from itertools import islice
from typing import Any, NamedTuple

from filedge_dagster.manifests.sidecar.reading import own_output, text_at, value_at

_MOST_COLUMNS = 500
_MOST_ITEMS = 50
"""The most owners, tags or inputs of one column that are read."""
_LONGEST_TEXT = 200


class FacetColumn(NamedTuple):
    name: str
    type: str
    description: str


class ColumnOrigin(NamedTuple):
    """A field of a dataset from which a column was made."""

    column: str
    namespace: str
    dataset: str
    field: str


class Facets(NamedTuple):
    columns: list[FacetColumn]
    owners: list[str]
    tags: list[str]
    origins: list[ColumnOrigin]


def read_facets(payload: str | None, path: str) -> Facets:
    """Returns what a stored sidecar says of the file at `path`. What is malformed is left out."""
    document = parse_payload(payload)
    inputs = value_at(document, "inputs")
    datasets = [own_output(document, path), inputs[0] if type(inputs) is list and len(inputs) == 1 else None]
    holders = [*datasets, value_at(document, "job"), value_at(document, "run")]
    fields = next(filter(None, (_items([dataset], "schema", "fields") for dataset in datasets)), [])
    columns = [FacetColumn(*_texts(field, *FacetColumn._fields)) for field in fields[:_MOST_COLUMNS]]
    owners = [_texts(owner, "name")[0] for owner in _items(holders, "ownership", "owners")[:_MOST_ITEMS]]
    tags = [
        _tag(*_texts(tag, "key", "value", "field")) for tag in _items(holders, "tags", "tags")[:_MOST_ITEMS]
    ]
    lineage = (value_at(dataset, "facets", "columnLineage", "fields") for dataset in datasets)
    return Facets(
        [column for column in columns if column.name],
        list(dict.fromkeys(filter(None, owners))),
        list(dict.fromkeys(filter(None, tags))),
        _origins(next((fields for fields in lineage if type(fields) is dict), {})),
    )


def parse_payload(payload: str | None) -> Any:
    """Returns a stored sidecar as JSON, or None if it is absent or does not parse."""
    try:
        return json.loads(payload or "")
    except (ValueError, RecursionError):
        return None


def _origins(fields: dict[str, Any]) -> list[ColumnOrigin]:
    origins = (
        ColumnOrigin(column[:_LONGEST_TEXT], *_texts(origin, "namespace", "name", "field"))
        for column, made in fields.items()
        if type(inputs := value_at(made, "inputFields")) is list
        for origin in inputs[:_MOST_ITEMS]
    )
    return list(islice(filter(all, origins), _MOST_COLUMNS))


def _items(holders: list[Any], facet: str, key: str) -> list[Any]:
    found = (value_at(holder, "facets", facet, key) for holder in holders)
    return [item for items in found if type(items) is list for item in items]


def _texts(item: Any, *keys: str) -> list[str]:
    return [(text_at(item, key) or "")[:_LONGEST_TEXT] for key in keys]


def _tag(key: str, value: str, column: str) -> str:
    return key and f"{column}: " * bool(column) + key + f"={value}" * bool(value)
