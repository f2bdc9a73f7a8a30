"""Compares the schema of a delivery with the columns of a table."""

from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import HASH_COLUMN, TIME_COLUMN
from filedge_dagster.destinations.sql.arrays import INSTANT, plain_type, with_unit
from filedge_dagster.destinations.sql.column_records import UNDECIDED
from filedge_dagster.destinations.sql.columns import ColumnStorage, ExistingColumn, MappedColumn
from filedge_dagster.destinations.sql.database import SqlDatabase
from filedge_dagster.destinations.sql.names import PREFIX

_AUDIT_FIELDS = [pa.field(HASH_COLUMN, pa.string()), pa.field(TIME_COLUMN, INSTANT)]


class TableLayout(NamedTuple):
    """Where each field goes."""

    fields: list[MappedColumn]
    hash: MappedColumn
    time: MappedColumn
    missing: list[MappedColumn]
    """The columns that the table does not have yet."""
    retyped: list[MappedColumn]
    """The columns that hold no value yet, and must take another type."""
    records: dict[str, str]
    """What the table's column records become."""


def diff_schema(
    db: SqlDatabase,
    schema: pa.Schema,
    existing: list[ExistingColumn] | None,
    records: Mapping[str, str],
    emptied: bool,
) -> TableLayout:
    """Lay out `schema` in a table, or in a new one if `existing` is None. Changes nothing.

    `emptied` says that this transaction removed rows, so that a column without values may have had some.
    """
    _refuse(db, _name_clashes(db, schema))
    diff = _SchemaDiff(db, existing, records, emptied)
    fields = [column for field in schema if (column := diff.place(field))]
    content_hash, time = (diff.place(field) for field in _AUDIT_FIELDS)
    diff.check_unused()
    _refuse(db, diff.differences)
    assert content_hash and time
    return TableLayout(fields, content_hash, time, diff.missing, diff.retyped, diff.records)


class _SchemaDiff:
    """The state of one call of `diff_schema`."""

    def __init__(
        self,
        db: SqlDatabase,
        existing: list[ExistingColumn] | None,
        records: Mapping[str, str],
        emptied: bool,
    ) -> None:
        self.db = db
        self.is_new = existing is None
        self.emptied = emptied
        self.unused = {db.column_key(column.name): column for column in existing or []}
        self.by_filedge = "_id" in self.unused and self.unused["_id"].generated
        self.records = {key: kind for key, kind in records.items() if key in self.unused}
        self.vanished = {key for key, kind in records.items() if key not in self.unused and kind != UNDECIDED}
        self.missing: list[MappedColumn] = []
        self.retyped: list[MappedColumn] = []
        self.differences: list[str] = []

    def place(self, field: pa.Field) -> MappedColumn | None:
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
        if found is None:
            self._check_addition(field)
            self.missing.append(MappedColumn(field.name, name, storage))
            self.records[key] = UNDECIDED if _is_undecided(field) else str(plain_type(field.type))
            return self.missing[-1]
        recorded = self.records.get(key)
        if field.type == pa.null() and recorded in (None, UNDECIDED):
            return None  # Whatever the column holds is the user's.
        if _is_undecided(field):
            return self._without_values(field, found, recorded)
        if match := self._match(field, found, recorded):
            self.records[key], storage = match
            return MappedColumn(field.name, found.name, storage)
        other_kind = self._holds_other_times(field, found, recorded)
        may_change = recorded == UNDECIDED or (other_kind and recorded is not None and not self.emptied)
        if may_change and not db.has_values(found.name):
            self.records[key] = str(plain_type(field.type))
            self.retyped.append(MappedColumn(field.name, found.name, storage))
            return self.retyped[-1]
        if other_kind:
            raise self._ambiguous_time(field, found)
        self._differs(field, found)
        return None

    def check_unused(self) -> None:
        """Refuse to leave out a column that deliveries used to fill, or that cannot be left out."""
        for key, column in self.unused.items():
            if self.records.get(key, UNDECIDED) != UNDECIDED:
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

    def _check_addition(self, field: pa.Field) -> None:
        if self.is_new:
            return
        if field in _AUDIT_FIELDS:  # A table with rows of its own may have been named by mistake.
            if not self.db.query(f"SELECT 1 FROM {self.db.in_schema(self.db.table)} LIMIT 1"):
                return
        elif field.nullable:
            return
        remedy = f"Add it as {self.db.storage(field).type}"
        self.differences.append(
            f"column {field.name!r} is required, and the table does not have it. {remedy}"
        )

    def _without_values(
        self, field: pa.Field, found: ExistingColumn, recorded: str | None
    ) -> MappedColumn | None:
        if (
            field.type == pa.null()
            or recorded == UNDECIDED
            or self._match(field, found, recorded)
            or self._holds_other_times(field, found, recorded)
        ):
            return MappedColumn(field.name, found.name, ColumnStorage(found.type, _nulls))
        self._differs(field, found)
        return None

    def _match(
        self, field: pa.Field, found: ExistingColumn, recorded: str | None
    ) -> tuple[str, ColumnStorage] | None:
        """The Arrow type as which the column can keep this field, and how."""
        db, kind = self.db, plain_type(field.type)
        if _is_timestamp(kind) and self._has_only_other_times(kind, found, recorded):
            return None
        for stored in dict.fromkeys([kind, with_unit(kind, "us"), with_unit(kind, "ns")]):
            like = field if stored == kind else field.with_type(stored)
            storage = db.storage(like)
            if db.same_type(storage.type, found.type):
                # Text or JSON that stands in for another type could be anything, unless it is on record.
                if (
                    stored != kind
                    and storage.type in ("text", "json", "VARCHAR", "JSON")
                    and recorded != str(stored)
                ):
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

    def _has_only_other_times(self, kind: pa.DataType, found: ExistingColumn, recorded: str | None) -> bool:
        """Whether a column whose type suits times with and without a zone is on record for the other kind."""
        other = _other_kind(kind)
        on_record = recorded in (str(with_unit(other, "us")), str(with_unit(other, "ns")))
        if self.by_filedge:
            return on_record and found.type != self.db.storage(_AUDIT_FIELDS[1]).type
        return on_record and found.type == self.db.storage(_AUDIT_FIELDS[0]).type

    def _holds_other_times(self, field: pa.Field, found: ExistingColumn, recorded: str | None) -> bool:
        kind = plain_type(field.type)
        if not _is_timestamp(kind):
            return False
        other = with_unit(_other_kind(kind), "us")
        return self._match(field.with_type(other), found, recorded) is not None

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
        return BadInput(
            "ambiguous_time", f"table {self.db.qualified_name}: column {field.name!r} {cause}. {remedy}"
        )

    def _differs(self, field: pa.Field, found: ExistingColumn) -> None:
        wanted = self.db.storage(field).type
        self.differences.append(f"column {field.name!r} is {found.type} in the table, not {wanted}")


def _is_undecided(field: pa.Field) -> bool:
    return bool(field.type == pa.null() or (field.metadata or {}).get(b"undecided") == b"1")


def _is_timestamp(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind))


def _other_kind(timestamp: pa.DataType) -> pa.DataType:
    return pa.timestamp(timestamp.unit, None if timestamp.tz else "UTC")


def _in_unit(storage: ColumnStorage, stored: pa.DataType) -> ColumnStorage:
    """`storage`, for values whose times must first be brought to the unit of `stored`."""

    def convert(array: pa.Array) -> pa.Array:
        try:
            array = array.cast(stored)
        except pa.ArrowInvalid:
            cause = f"a time is too precise or too remote for the table's {storage.type}"
            raise ValueError(f"{cause}. Load such files into a table of their own") from None
        return storage.convert(array) if storage.convert else array

    return storage._replace(convert=convert)


def _nulls(array: pa.Array) -> pa.Array:
    return pa.nulls(len(array))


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


def _refuse(db: SqlDatabase, differences: list[str]) -> None:
    if differences:
        raise BadInput("schema_mismatch", f"table {db.qualified_name}: {'; '.join(differences)}")
