"""Maps Arrow types to BigQuery's, and reads the schema of a table."""

import pyarrow as pa
from google.cloud.bigquery import SchemaField, Table

from filedge_dagster.destinations.contract import HASH_COLUMN
from filedge_dagster.destinations.schema.arrays import INSTANT
from filedge_dagster.destinations.warehouse.client import WarehouseColumn
from filedge_dagster.destinations.warehouse.types import LOCAL_TIME

_NAMES = {
    pa.bool_(): "BOOL",
    pa.int64(): "INT64",
    pa.float64(): "FLOAT64",
    pa.string(): "STRING",
    pa.binary(): "BYTES",
    pa.date32(): "DATE",
    pa.time64("us"): "TIME",
    INSTANT: "TIMESTAMP",
    LOCAL_TIME: "DATETIME",
}
_KINDS = {name: kind for kind, name in _NAMES.items()}
_KINDS |= {"BOOLEAN": pa.bool_(), "INTEGER": pa.int64(), "FLOAT": pa.float64()}
_DIGITS = {"NUMERIC": (29, 9), "BIGNUMERIC": (38, 38)}
"""The most digits before and after the point."""


def base_name(kind: pa.DataType) -> str:
    """Returns a type's name without its parameters, which a cast may not have."""
    return _decimal_name(kind) or "" if pa.types.is_decimal(kind) else _NAMES[kind]


def spell(kind: pa.DataType) -> str:
    return base_name(kind) + (f"({kind.precision},{kind.scale})" if pa.types.is_decimal(kind) else "")


def decimals(kind: pa.DataType) -> pa.DataType | None:
    return kind if _decimal_name(kind) else None


def schema_fields(schema: pa.Schema, *, with_digits: bool = True) -> list[SchemaField]:
    return [
        SchemaField(f.name, base_name(f.type), precision=f.type.precision, scale=f.type.scale)
        if with_digits and pa.types.is_decimal(f.type)
        else SchemaField(f.name, base_name(f.type))
        for f in schema
    ]


def described(table: Table) -> list[WarehouseColumn]:
    partitioning = table.time_partitioning or table.range_partitioning
    layout = {*(table.clustering_fields or ()), partitioning and partitioning.field}
    if constraints := table.table_constraints:
        layout.update(constraints.primary_key.columns if constraints.primary_key else ())
        layout.update(
            r.referencing_column for key in constraints.foreign_keys or () for r in key.column_references
        )
    # Filedge's `_id` is a plain column that nothing fills. Our own tables have no required column.
    by_filedge = any(field.name == HASH_COLUMN and field.mode == "REQUIRED" for field in table.schema)
    columns = []
    for place, field in enumerate(table.schema):
        kind, is_id = _kind(field), by_filedge and (place, field.name) == (0, "_id")
        foreign = f"ARRAY<{field.field_type}>" if field.mode == "REPEATED" else field.field_type
        columns.append(
            WarehouseColumn(
                field.name,
                foreign if kind is None else spell(kind),
                kind,
                generated=is_id or field.default_value_expression is not None,
                nullable=field.mode != "REQUIRED",
                max_length=field.max_length,
                has_collation=bool(field.to_api_repr().get("collation")),
                has_policy=field.name in layout or bool(field.policy_tags and field.policy_tags.names),
            )
        )
    return columns


def _kind(field: SchemaField) -> pa.DataType | None:
    if field.mode == "REPEATED":
        return None
    if field.field_type not in _DIGITS:
        return _KINDS.get(field.field_type)
    whole, scale = _DIGITS[field.field_type]
    precision, scale = (field.precision, field.scale or 0) if field.precision else (whole + scale, scale)
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def _decimal_name(kind: pa.DataType) -> str | None:
    fitting = (
        n
        for n, (whole, scale) in _DIGITS.items()
        if kind.precision - kind.scale <= whole and kind.scale <= scale
    )
    return next(fitting, None)
