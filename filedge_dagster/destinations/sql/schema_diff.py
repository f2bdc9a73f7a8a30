"""Compares the schema of a delivery with the columns of a table."""

from typing import NamedTuple

import pyarrow as pa

from filedge_dagster.core.batch_columns import UNDECIDED, has_metadata
from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import HASH_COLUMN, TIME_COLUMN
from filedge_dagster.destinations.sql.arrays import INSTANT, plain_type
from filedge_dagster.destinations.sql.column_records import NO_TYPE_YET
from filedge_dagster.destinations.sql.columns import ColumnStorage, ExistingColumn, MappedColumn
from filedge_dagster.destinations.sql.database import SqlDatabase
from filedge_dagster.destinations.sql.names import PREFIX

_AUDIT_FIELDS = [pa.field(HASH_COLUMN, pa.string()), pa.field(TIME_COLUMN, INSTANT)]


class TableLayout(NamedTuple):
    """The column for each field, and the changes that the table needs first."""

    fields: list[MappedColumn]
    hash: MappedColumn
    time: MappedColumn
    missing: list[MappedColumn]
    """The columns that the table does not have yet."""
    retyped: list[MappedColumn]
    """The columns that hold no value yet, and must take another type."""
    records: dict[str, str]
    """What the table's column records become."""


class SchemaDiff:
    """Maps the fields of one schema to the columns of a table, and collects their differences."""

    def __init__(
        self, db: SqlDatabase, existing: list[ExistingColumn] | None, records: dict[str, str], emptied: bool
    ) -> None:
        """`existing` is None for a new table. `emptied` says that this transaction has removed rows."""
        self.db = db
        self.is_new = existing is None
        self.emptied = emptied
        self.unused = {db.column_key(column.name): column for column in existing or []}
        self.by_filedge = "_id" in self.unused and self.unused["_id"].generated
        self.records = {key: kind for key, kind in records.items() if key in self.unused}
        self.vanished = {key for key in records if key not in self.unused and records[key] != NO_TYPE_YET}
        self.missing: list[MappedColumn] = []
        self.retyped: list[MappedColumn] = []
        self.differences: list[str] = []

    def layout(self, schema: pa.Schema) -> TableLayout:
        """Returns the layout for `schema`, or raises `schema_mismatch`. It alters nothing."""
        if clashes := _name_clashes(self.db, schema):
            raise self.db.mismatch("; ".join(clashes))
        fields = [column for field in schema if (column := self._place(field))]
        content_hash, time = map(self._place, _AUDIT_FIELDS)
        self._check_unused()
        if self.differences or not (content_hash and time):
            raise self.db.mismatch("; ".join(self.differences))
        return TableLayout(fields, content_hash, time, self.missing, self.retyped, self.records)

    def _place(self, field: pa.Field) -> MappedColumn | None:
        """The column for a field; None if it has nothing to write, or differs from the table."""
        db = self.db
        name = db.column_name(field.name)
        key = db.column_key(name)
        try:
            storage = db.storage(field)
        except ValueError as error:
            self.differences.append(f"column {field.name!r}: {error}")
            return None
        found = self.unused.pop(key, None)
        is_undecided = field.type == pa.null() or has_metadata(field, UNDECIDED)
        if found is None:
            self._check_addition(field, storage)
            self.missing.append(MappedColumn(field.name, name, storage))
            self.records[key] = NO_TYPE_YET if is_undecided else str(plain_type(field.type))
            return self.missing[-1]
        recorded = self.records.get(key)
        if field.type == pa.null() and recorded in (None, NO_TYPE_YET):
            return None  # Whatever the column holds is the user's.
        match = self._match(field, found)
        other_kind = not match and self._holds_other_times(field, found)
        may_change = recorded == NO_TYPE_YET or (other_kind and recorded is not None and not self.emptied)
        if is_undecided:
            if match or other_kind or field.type == pa.null() or recorded == NO_TYPE_YET:
                nulls = ColumnStorage(found.type, lambda values: pa.nulls(len(values)))
                return MappedColumn(field.name, found.name, nulls)
        elif match:
            self.records[key], storage = match
            return MappedColumn(field.name, found.name, storage)
        elif may_change and not db.has_values(found.name):
            self.records[key] = str(plain_type(field.type))
            self.retyped.append(MappedColumn(field.name, found.name, storage))
            return self.retyped[-1]
        elif other_kind:
            raise self._ambiguous_time(field, found)
        self.differences.append(f"column {field.name!r} is {found.type} in the table, not {storage.type}")
        return None

    def _check_unused(self) -> None:
        """Reports the columns that the data lacks, if deliveries used to fill them or they need a value."""
        for key, column in self.unused.items():
            if self.records.get(key, NO_TYPE_YET) != NO_TYPE_YET:
                remedy = "If that is meant, rename it in the table, which keeps its values, or drop it"
                self.differences.append(f"column {column.name!r} of the table is not in the data. {remedy}")
            elif not column.nullable and not column.generated:
                self.differences.append(f"column {column.name!r} is not in the data, and needs a default")
        others = [column.name for key, column in self.unused.items() if key not in self.records]
        for lost in self.missing:
            if self.db.column_key(lost.name) in self.vanished and any(map(self.db.has_values, others)):
                self.differences.append(
                    f"the table has lost its column {lost.field!r}. If it was renamed, give the field "
                    f"that name as its dest, or else add it again as {lost.storage.type}"
                )

    def _check_addition(self, field: pa.Field, storage: ColumnStorage) -> None:
        # A table with rows but without the audit columns may have been named by mistake.
        if not self.is_new and (self.db.has_rows() if field in _AUDIT_FIELDS else not field.nullable):
            cause = f"column {field.name!r} is required, and the table does not have it"
            self.differences.append(f"{cause}. Add it as {storage.type}")

    def _match(self, field: pa.Field, found: ExistingColumn) -> tuple[str, ColumnStorage] | None:
        """Returns the Arrow type and the storage with which the column can hold this field, if it can."""
        db, kind, recorded = self.db, plain_type(field.type), self.records.get(self.db.column_key(found.name))
        if pa.types.is_timestamp(kind) and self._has_only_other_times(kind, found):
            return None
        for stored in dict.fromkeys([kind, plain_type(kind, "us"), plain_type(kind, "ns")]):
            like = field if stored == kind else field.with_type(stored)
            storage = db.storage(like)
            if db.same_type(storage.type, found.type):
                # Text or JSON that stands in for another type could be anything, unless it is on record.
                is_text = storage.type in ("text", "json", "VARCHAR", "JSON")
                if is_text and stored != kind and recorded != str(stored):
                    continue
            elif self.by_filedge or field.name == TIME_COLUMN:
                older = db.filedge_storage(like)
                if not older or older.type != found.type:
                    continue
                storage = older
            else:
                continue
            return str(stored), storage if stored == kind else _in_unit(storage, stored)
        return None

    def _has_only_other_times(self, kind: pa.DataType, found: ExistingColumn) -> bool:
        """Whether a column whose type suits times with and without a zone is on record for the other kind."""
        text, instant = (self.db.storage(field).type for field in _AUDIT_FIELDS)
        suits_both = found.type != instant if self.by_filedge else found.type == text
        others = [str(_other_kind(kind, unit)) for unit in ("us", "ns")]
        return suits_both and self.records.get(self.db.column_key(found.name)) in others

    def _holds_other_times(self, field: pa.Field, found: ExistingColumn) -> bool:
        """Whether the column would take this timestamp field if it had a zone, or if it had none."""
        kind = plain_type(field.type)
        return bool(pa.types.is_timestamp(kind) and self._match(field.with_type(_other_kind(kind)), found))

    def _ambiguous_time(self, field: pa.Field, found: ExistingColumn) -> BadInput:
        if plain_type(field.type).tz:
            cause = "holds times without a zone, and these have an offset or a `timezone`"
            remedy = (
                "To load local times as they are, leave `timezone` unset. To store instants, set `timezone`, "
                f"and change the column with: {self.db.add_zone_statement(found.name)}"
            )
        else:
            cause = "holds times with a zone, and these have no offset"
            remedy = "Set `timezone` to the zone that they are in, such as `timezone: UTC`"
        place = f"table {self.db.qualified_name}: column {field.name!r}"
        return BadInput("ambiguous_time", f"{place} {cause}. {remedy}")


def _other_kind(timestamp: pa.DataType, unit: str = "us") -> pa.DataType:
    return pa.timestamp(unit, None if timestamp.tz else "UTC")


def _in_unit(storage: ColumnStorage, stored: pa.DataType) -> ColumnStorage:
    """Wraps `storage` so that times are first cast to the unit of `stored`."""

    def convert(array: pa.Array) -> pa.Array:
        try:
            array = array.cast(stored)
        except pa.ArrowInvalid:
            cause = f"a time is too precise or too remote for the table's {storage.type}"
            raise ValueError(f"{cause}. Load such files into a table of their own") from None
        return storage.convert(array) if storage.convert else array

    return storage._replace(convert=convert)


def _name_clashes(db: SqlDatabase, schema: pa.Schema) -> list[str]:
    clashes = []
    seen: dict[str, str] = {}
    for name in schema.names:
        key = db.column_key(db.column_name(name))
        if key in (HASH_COLUMN, TIME_COLUMN) or key.startswith(PREFIX):
            clashes.append(f"the column name {name!r} is reserved")
        elif "\0" in name:
            clashes.append(f"the column name {name!r} holds a NUL character")
        elif key in seen:
            clashes.append(f"{seen[key]!r} and {name!r} are the same column name to this database")
        seen[key] = name
    return clashes
