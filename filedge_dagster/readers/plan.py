"""What a reader's settings come to: a schema, the columns to look for, and the keys."""

import pyarrow as pa

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import ConfigError, import_extra
from filedge_dagster.readers.contract import CODE_COLUMN, UNDECIDED, CodeColumn
from filedge_dagster.readers.rows import protect
from filedge_dagster.readers.scan import ColumnMatcher
from filedge_dagster.readers.types.converter import BooleanConverter, Converter, JsonConverter
from filedge_dagster.readers.types.date_columns import DateConverter, TimestampConverter
from filedge_dagster.readers.types.number_columns import (
    DecimalConverter,
    FloatConverter,
    IntegerConverter,
    NumberConverter,
)

_CONVERTERS: dict[str, type[Converter]] = {
    "string": Converter,
    "json": JsonConverter,
    "boolean": BooleanConverter,
    "integer": IntegerConverter,
    "float": FloatConverter,
    "date": DateConverter,
    "timestamp": TimestampConverter,
}


def converter_for(
    column: Column, settings: ReadSettings, delimiter: str | None = None, accepted: bool = False
) -> Converter:
    kind = _CONVERTERS.get(column.type, DecimalConverter)
    return (
        kind(column, settings, delimiter, accepted)
        if issubclass(kind, NumberConverter)
        else kind(column, settings)
    )


class ReadPlan:
    """What a reader does to every file. It holds no state, so threads share it."""

    def __init__(self, settings: ReadSettings, codes: CodeColumn | None, use_keys: bool = True) -> None:
        if not settings.format:
            raise ConfigError("invalid_config", "format: needed to read files")
        if not settings.columns and settings.format != "parquet":
            raise ConfigError("invalid_config", f"columns: needed for {settings.format}")
        if settings.format == "excel":
            import_extra("python_calamine", "excel")
        self.settings = settings
        self.codes = codes
        self.protectors = {
            column.dest: protect.ColumnProtector(column)
            for column in settings.columns
            if column.protected and use_keys
        }
        fields = [_field(column, settings) for column in settings.columns]
        self.schema = pa.schema(fields) if fields else None
        columns = list(settings.columns)
        may_lack: set[str] = set()
        if codes:
            # A file of deletes needs few columns. Any other row is still checked for those that are required.
            may_lack = {column.source for column in columns} - codes.identifying - {codes.source}
            may_lack |= {codes.source} if "" in codes.allowed else set()
            if settings.format == "fixed_width" and codes.source not in {column.source for column in columns}:
                raise ConfigError("invalid_config", f"columns: fixed_width needs {codes.source!r} among them")
            columns.append(Column.model_construct(source=codes.source, dest=CODE_COLUMN, type="string"))
            fields.append(pa.field(CODE_COLUMN, pa.string(), nullable=False))
        self.batch_schema = pa.schema(fields)
        self.matcher = ColumnMatcher(columns, may_lack)


def _field(column: Column, settings: ReadSettings) -> pa.Field:
    if column.protected:
        return pa.field(column.dest, pa.string(), nullable=not column.required)
    if column.type == "timestamp" and not (column.timezone or settings.timezone):
        return pa.field(column.dest, pa.timestamp("us"), not column.required, UNDECIDED)
    metadata = {b"filedge.type": b"json"} if column.type == "json" else None
    return pa.field(column.dest, converter_for(column, settings).type, not column.required, metadata)
