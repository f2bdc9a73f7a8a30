"""Derives the schema, the columns to look for and the column keys from a pipeline's settings."""

import pyarrow as pa

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.batch_columns import JSON_TEXT, UNDECIDED
from filedge_dagster.core.errors import ConfigError, import_extra
from filedge_dagster.readers.contract import CODE_COLUMN, CodeColumn, SourceFile
from filedge_dagster.readers.formats.registry import FORMATS
from filedge_dagster.readers.names import ColumnMatcher
from filedge_dagster.readers.protect import ColumnProtector
from filedge_dagster.readers.scan import FileScan
from filedge_dagster.readers.types.registry import converter_for


class ReadPlan:
    """What is the same for every file of a pipeline. It never changes, so threads can share it."""

    def __init__(self, settings: ReadSettings, codes: CodeColumn | None, use_keys: bool = True) -> None:
        if not settings.format:
            raise ConfigError("invalid_config", "format: needed to read files")
        if not settings.columns and settings.format != "parquet":
            raise ConfigError("invalid_config", f"columns: needed for {settings.format}")
        self.format = FORMATS[settings.format]
        if self.format.extra:
            import_extra(*self.format.extra)
        self.settings = settings
        self.codes = codes
        self.protectors = {c.dest: ColumnProtector(c) for c in settings.columns if c.protected and use_keys}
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

    def new_scan(self, source: SourceFile) -> FileScan:
        return FileScan(source.name, self.settings, self.matcher, accepted=source.accepted)


def _field(column: Column, settings: ReadSettings) -> pa.Field:
    if column.protected:
        return pa.field(column.dest, pa.string(), nullable=not column.required)
    if column.type == "timestamp" and not (column.timezone or settings.timezone):
        return pa.field(column.dest, pa.timestamp("us"), not column.required, UNDECIDED)
    metadata = JSON_TEXT if column.type == "json" else None
    return pa.field(column.dest, converter_for(column, settings).type, not column.required, metadata)
