"""What comparing a schema with a table needs to know about a destination."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import HASH_COLUMN, TIME_COLUMN
from filedge_dagster.destinations.names import PREFIX, fold
from filedge_dagster.destinations.schema.columns import ColumnStorage, MappedColumn


class TableBackend(ABC):
    """One table of a destination, with that destination's rules for types and names."""

    qualified_name: str

    @abstractmethod
    def storage(self, field: pa.Field) -> ColumnStorage:
        """How a new column keeps this field. Raises `ValueError` if none can."""

    @abstractmethod
    def has_rows(self) -> bool:
        """Whether the table, which exists, has a row."""

    @abstractmethod
    def has_values(self, column: str, *, only_loaded: bool = False) -> bool:
        """Whether a column holds anything but nulls. `only_loaded` looks only at rows with a hash."""

    def filedge_storage(self, field: pa.Field) -> ColumnStorage | None:
        """How a table that Filedge made keeps this field, where that differs."""
        return None

    def column_name(self, field: str) -> str:
        """The name under which a field is stored."""
        return field or "_unnamed"

    def column_key(self, name: str) -> str:
        """A column name in the form in which the destination compares names."""
        return fold(name)

    def same_type(self, wanted: str, existing: str) -> bool:
        return wanted == existing

    def add_zone_statement(self, column: str) -> str | None:
        """The SQL with which a user turns a column of local times into one of instants, if there is any."""
        return None

    def column(self, name: str, kind: pa.DataType) -> MappedColumn:
        """A column for one of our own tables."""
        return MappedColumn(name, name, self.storage(pa.field(name, kind)))

    def mismatch(self, difference: str) -> BadInput:
        return BadInput("schema_mismatch", f"table {self.qualified_name}: {difference}")

    def name_clashes(self, fields: Iterable[str]) -> list[str]:
        """Describes the names that are reserved, cannot be stored, or would share a column."""
        clashes = []
        seen: dict[str, str] = {}
        for name in fields:
            key = self.column_key(self.column_name(name))
            if key in (HASH_COLUMN, TIME_COLUMN) or key.startswith(PREFIX):
                clashes.append(f"the column name {name!r} is reserved")
            elif "\0" in name:
                clashes.append(f"the column name {name!r} holds a NUL character")
            elif key in seen:
                clashes.append(f"{seen[key]!r} and {name!r} are the same column name to this destination")
            seen[key] = name
        return clashes
