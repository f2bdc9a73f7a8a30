"""Derives the schema, the columns to look for and the column keys from a pipeline's settings."""

import pyarrow as pa

from filedge_dagster.config.columns import Column
from filedge_dagster.config.patterns import group_names, summed_dests
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.batch_columns import JSON_TEXT, UNDECIDED
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.readers.contract import CODE_COLUMN, REDROP_SUFFIX, CodeColumn, SourceFile
from filedge_dagster.readers.formats.registry import reader_for
from filedge_dagster.readers.names import ColumnMatcher
from filedge_dagster.readers.origins.columns import OriginColumns, as_stored
from filedge_dagster.readers.protect import ColumnProtector
from filedge_dagster.readers.scan import FileScan
from filedge_dagster.readers.types.registry import converter_for
from filedge_dagster.readers.types.rules import ColumnRules


class ReadPlan:
    """What is the same for every file of a pipeline. Threads may share it."""

    def __init__(
        self,
        settings: ReadSettings,
        codes: CodeColumn | None,
        use_keys: bool = True,
        added: tuple[Column, ...] = (),
    ) -> None:
        """`added` are those of the settings' columns that a file has brought, under `on_new_column: add`."""
        if not settings.has_format:
            raise ConfigError("invalid_config", "format: needed to read files")
        if not settings.row_columns and not settings.is_self_describing:
            raise ConfigError("invalid_config", f"columns: needed for {settings.format_name}")
        self.format = reader_for(settings)
        self.declared = settings
        self.origins = OriginColumns(settings, [_field(column, settings) for column in settings.columns])
        self.matcher = _matcher(settings, codes)
        settings = self.settings = settings.model_copy(update={"columns": settings.row_columns})
        """The settings as formats see them, without the columns that have `from`."""
        self.codes = codes
        self.added = added
        self._use_keys = use_keys
        self._wider: dict[tuple[Column, ...], ReadPlan] = {}
        self.rules = {c.dest: ColumnRules(c, settings) for c in settings.columns if c.has_rules}
        self.protectors = {c.dest: ColumnProtector(c) for c in settings.columns if c.protected and use_keys}
        fields = [_field(column, settings) for column in settings.columns]
        self.schema = pa.schema(self.origins.fields) if fields else None
        if codes:
            fields.append(pa.field(CODE_COLUMN, pa.string(), nullable=False))
        self.batch_schema = pa.schema(fields)
        """The fields of `matcher.columns`."""
        records = (settings.header_record, settings.trailer_record)
        self._summed = tuple(dest for pattern in records for dest in summed_dests(pattern))
        self._counts_lines = any("line_count" in group_names(pattern) for pattern in records)

    def for_source(self, source: SourceFile) -> "ReadPlan":
        """Returns this plan or, for a redrop file, one that takes the values with `from` from its rows."""
        if not (self.origins.columns and self.schema and REDROP_SUFFIX in source.name):
            return self
        columns = tuple(as_stored(column) if column.origin else column for column in self.declared.columns)
        return ReadPlan(self.declared.model_copy(update={"columns": columns}), self.codes, self._use_keys)

    def with_added(self, added: tuple[Column, ...]) -> "ReadPlan":
        """Returns the plan that also loads these columns. Files with the same columns share one."""
        if not added:
            return self
        if added not in self._wider:
            settings = self.declared.model_copy(update={"columns": self.declared.columns + added})
            self._wider[added] = ReadPlan(settings, self.codes, self._use_keys, self.added + added)
        return self._wider[added]

    def new_scan(self, source: SourceFile) -> FileScan:
        return FileScan(
            source.name,
            self.settings,
            self.matcher,
            accepted=source.accepted,
            member=source.member,
            provenance=source.provenance,
            summed=(*self._summed, *source.totals),
            counts_lines=self._counts_lines or source.count_lines,
        )


def _matcher(settings: ReadSettings, codes: CodeColumn | None) -> ColumnMatcher:
    if not codes:
        return ColumnMatcher(settings.columns)
    sources = {column.source for column in settings.row_columns}
    if settings.format == "fixed_width" and codes.source not in sources:
        raise ConfigError("invalid_config", f"columns: fixed_width needs {codes.source!r} among them")
    # A file of deletes needs few columns. Any other row is still checked for those that are required.
    may_lack = sources - codes.identifying - {codes.source}
    may_lack |= {codes.source} if "" in codes.allowed else set()
    code = Column.model_construct(source=codes.source, dest=CODE_COLUMN, type="string")
    return ColumnMatcher([*settings.columns, code], may_lack)


def _field(column: Column, settings: ReadSettings) -> pa.Field:
    if column.protected:
        return pa.field(column.dest, pa.string(), nullable=not column.required)
    if column.type == "timestamp" and not (column.timezone or settings.timezone):
        return pa.field(column.dest, pa.timestamp("us"), not column.required, UNDECIDED)
    metadata = JSON_TEXT if column.type == "json" else None
    return pa.field(column.dest, converter_for(column, settings).type, not column.required, metadata)
