"""Compares the schema of a delivery with the columns of a table."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from filedge_dagster.core.batch_columns import UNDECIDED, has_metadata
from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import HASH_COLUMN, TIME_COLUMN, Drift
from filedge_dagster.destinations.schema.arrays import INSTANT, plain_type
from filedge_dagster.destinations.schema.backend import TableBackend
from filedge_dagster.destinations.schema.columns import ColumnStorage, ExistingColumn, MappedColumn, no_values
from filedge_dagster.destinations.schema.records import NO_TYPE_YET
from filedge_dagster.destinations.schema.types import DECIMAL_DIGITS, decimal_digits, held_type, holds_all

_AUDIT_FIELDS = [pa.field(HASH_COLUMN, pa.string()), pa.field(TIME_COLUMN, INSTANT)]


_REBUILD = (
    "Restore the type, or load every delivery again with `filedge-dagster reload --all NAME --yes`. "
    "Dropping the table does that too"
)


class TableLayout(NamedTuple):
    """The column for each field, and the changes that the table needs first."""

    fields: list[MappedColumn]
    hash: MappedColumn
    time: MappedColumn
    is_new: bool
    missing: list[MappedColumn]
    """The columns that the table does not have yet."""
    retyped: list[MappedColumn]
    """The columns that hold no value, and must take another type."""
    widened: list[MappedColumn]
    """The columns that must take a wider type, and keep their values."""
    relaxed: list[str]
    """The columns that must lose their NOT NULL."""
    absent: list[str]
    """The columns that earlier deliveries filled, and these rows leave NULL."""
    records: dict[str, str]
    """What the table's column records become."""
    changes: list[str]
    """The changes to a table that exists, in words."""

    @property
    def alters_table(self) -> bool:
        return bool(self.missing or self.retyped or self.widened or self.relaxed)


class SchemaDiff:
    """Maps the fields of one schema to the columns of a table, and collects their differences."""

    def __init__(
        self,
        db: TableBackend,
        existing: list[ExistingColumn] | None,
        records: dict[str, str],
        drift: Drift,
        *,
        emptied: bool = False,
        has_values: Callable[[str], bool] | None = None,
    ) -> None:
        """`existing` is None for a new table. `emptied` says that this load has removed rows.

        `has_values` answers in place of `db`, where that cannot see what the load has done so far.
        """
        self.db = db
        self.is_new = existing is None
        self.drift = drift
        self.is_declared = drift is not Drift.DATA
        self.emptied = emptied
        self.has_values = has_values or db.has_values
        self.unused = {db.column_key(column.name): column for column in existing or []}
        self.by_filedge = "_id" in self.unused and self.unused["_id"].generated
        self.records = {key: kind for key, kind in records.items() if key in self.unused}
        self.vanished = {key for key in records if key not in self.unused and records[key] != NO_TYPE_YET}
        self.missing: list[MappedColumn] = []
        self.retyped: list[MappedColumn] = []
        self.widened: list[MappedColumn] = []
        self.relaxed: list[str] = []
        self.absent: list[str] = []
        self.changes: list[str] = []
        self.differences: list[str] = []
        self.claimed: set[str] = set()
        self.needs_rebuild = False

    def layout(self, schema: pa.Schema) -> TableLayout:
        """Returns the layout for `schema`, or raises `schema_mismatch`. It alters nothing."""
        if clashes := self.db.name_clashes(schema.names):
            raise self.db.mismatch("; ".join(clashes))
        self.claimed = {self.db.column_key(self.db.column_name(name)) for name in schema.names}
        fields = [column for field in schema if (column := self._place(field))]
        shares_nothing = len(self.missing) == len(schema)
        content_hash, time = map(self._place, _AUDIT_FIELDS)
        self._check_unused()
        if shares_nothing and self.drift is Drift.DECLARED and any(map(self.has_values, self.absent)):
            self.differences.append("it has none of the declared columns. Check `dest_table`, or drop it")
        if self.differences or not (content_hash and time):
            raise self.db.mismatch("; ".join(self.differences) + (f". {_REBUILD}" * self.needs_rebuild))
        alterations = self.missing, self.retyped, self.widened, self.relaxed
        changes = [] if self.is_new else self.changes
        return TableLayout(
            fields, content_hash, time, self.is_new, *alterations, self.absent, self.records, changes
        )

    def _place(self, field: pa.Field) -> MappedColumn | None:
        """The column for a field; None if it has nothing to write, or differs from the table."""
        db = self.db
        name = db.column_name(field.name)
        key = self._key(name)
        try:
            storage = db.storage(field)
        except ValueError as error:
            self.differences.append(f"column {field.name!r}: {error}")
            return None
        found = self.unused.pop(key, None)
        if found is None:
            self._check_addition(field, storage)
            self.missing.append(MappedColumn(field.name, name, storage))
            self.records[key] = _record(field)
            self.changes.append(f"add column {name!r} as {storage.type}")
            return self.missing[-1]
        # Filedge made required columns NOT NULL. In any other table that is the user's own constraint.
        is_optional = self.is_declared and field.nullable and field not in _AUDIT_FIELDS
        if is_optional and self.by_filedge and not found.nullable:
            self._relax(found)
        if field.type == pa.null() and self.records.get(key) in (None, NO_TYPE_YET):
            return None  # Whatever the column holds is the user's.
        return self._fit(field, found, MappedColumn(field.name, found.name, storage))

    def _key(self, name: str) -> str:
        """The key of a field's column. Files may spell a column that they added in another letter case."""
        key = self.db.column_key(name)
        if key in self.unused or not self.is_declared:
            return key
        others = (other for other in self.unused if other in self.records and other not in self.claimed)
        return next((other for other in others if other.casefold() == key.casefold()), key)

    def _fit(self, field: pa.Field, found: ExistingColumn, wanted: MappedColumn) -> MappedColumn | None:
        """Fits a field to its column, or else the column to the field."""
        key = self.db.column_key(found.name)
        recorded, match = self.records.get(key), self._match(field, found)
        other_kind = not match and self._holds_other_times(field, found)
        if _record(field) == NO_TYPE_YET:
            if match or other_kind or field.type == pa.null() or recorded == NO_TYPE_YET:
                return wanted._replace(storage=ColumnStorage(found.type, no_values))
        elif match:
            self.records[key], storage = match
            return wanted._replace(storage=storage)
        # A file that replaces all rows must not bring other types than the files before it.
        may_change = self.drift is Drift.RELOAD or (not self.emptied and (other_kind or self.is_declared))
        if self.is_declared and recorded != NO_TYPE_YET and self._is_wider(field, found, wanted.storage):
            self.widened.append(wanted)
        elif (recorded == NO_TYPE_YET or (recorded is not None and may_change)) and not self.has_values(
            found.name
        ):
            self.retyped.append(wanted)
        elif other_kind:
            raise self._ambiguous_time(field, found)
        else:
            self._refuse_type(field, found, wanted.storage)
            return None
        self.records[key] = _record(field)
        self.changes.append(f"change column {found.name!r} from {found.type} to {wanted.storage.type}")
        return wanted

    def _is_wider(self, field: pa.Field, found: ExistingColumn, storage: ColumnStorage) -> bool:
        held, kind = held_type(self.db, found.type), plain_type(field.type)
        is_native = not pa.types.is_decimal(kind) or DECIMAL_DIGITS.fullmatch(storage.type)
        return bool(held is not None and is_native and holds_all(kind, held))

    def _refuse_type(self, field: pa.Field, found: ExistingColumn, storage: ColumnStorage) -> None:
        difference = f"column {field.name!r} is {found.type} in the table, not {storage.type}"
        held, kind = held_type(self.db, found.type), plain_type(field.type)
        if self.is_declared and pa.types.is_decimal(kind) and held and (digits := decimal_digits(held)):
            scale = max(kind.scale, digits[1])
            difference += (
                f" (decimal({max(digits[0], kind.precision - kind.scale) + scale},{scale}) would hold both)"
            )
        self.differences.append(difference)
        self.needs_rebuild = self.is_declared

    def _relax(self, column: ExistingColumn) -> None:
        self.relaxed.append(column.name)
        self.changes.append(f"allow NULL in column {column.name!r}")

    def _check_unused(self) -> None:
        """Handles the columns that the data lacks, if deliveries used to fill them or they need a value."""
        for key, column in self.unused.items():
            was_filled = self.records.get(key, NO_TYPE_YET) != NO_TYPE_YET
            needs_value = not column.nullable and not column.generated
            if was_filled and self.is_declared:
                self.absent.append(column.name)
                self.changes.append(f"keep column {column.name!r}, which is not declared")
                if not column.nullable:
                    self._relax(column)
            elif was_filled:
                remedy = "If that is meant, rename it in the table, which keeps its values, or drop it"
                self.differences.append(f"column {column.name!r} of the table is not in the data. {remedy}")
            elif needs_value:
                self.differences.append(f"column {column.name!r} is not in the data, and needs a default")
        others = [column.name for key, column in self.unused.items() if key not in self.records]
        for lost in self.missing:
            if self.db.column_key(lost.name) in self.vanished and any(map(self.has_values, others)):
                self.differences.append(
                    f"the table has lost its column {lost.field!r}. If it was renamed, give the field "
                    f"that name as its dest, or else add it again as {lost.storage.type}"
                )

    def _check_addition(self, field: pa.Field, storage: ColumnStorage) -> None:
        # A table with rows but without the audit columns may have been named by mistake.
        is_required = not field.nullable and not self.is_declared
        if not self.is_new and (self.db.has_rows() if field in _AUDIT_FIELDS else is_required):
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
                is_text = storage.type in ("text", "json", "VARCHAR", "JSON", "string", "STRING")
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
            statement = self.db.add_zone_statement(found.name)
            remedy = (
                "To load local times as they are, leave `timezone` unset. To store instants, set `timezone`, "
                "and "
                + (f"change the column with: {statement}" if statement else "run `reload --all NAME --yes`")
            )
        else:
            cause = "holds times with a zone, and these have no offset"
            remedy = "Set `timezone` to the zone that they are in, such as `timezone: UTC`"
        place = f"table {self.db.qualified_name}: column {field.name!r}"
        return BadInput("ambiguous_time", f"{place} {cause}. {remedy}")


def _record(field: pa.Field) -> str:
    is_undecided = field.type == pa.null() or has_metadata(field, UNDECIDED)
    return NO_TYPE_YET if is_undecided else str(plain_type(field.type))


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
