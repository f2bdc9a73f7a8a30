"""Sends rows to a staging table, as Parquet files."""

import secrets
import tempfile
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations.errors import as_unavailable
from filedge_dagster.destinations.names import PREFIX
from filedge_dagster.destinations.warehouse.client import WarehouseClient

FILE_BYTES = 128 << 20
"""The size at which a file is uploaded and the next begins."""
_ALIAS = f"{PREFIX}staged"


class StagingTable:
    """A table of one attempt. Its columns are named by position, so no user's name is in a Parquet file."""

    def __init__(self, client: WarehouseClient, schema: pa.Schema) -> None:
        self.name = f"{PREFIX}stage_{secrets.token_hex(12)}"
        self.schema = schema
        self._client = client
        self._numbered = pa.schema((f"c{n}", client.staged_type(kind)) for n, kind in enumerate(schema.types))
        self._file: IO[bytes] | None = None
        self._writer: Any = None
        self._unsent_rows = 0
        self._exists = False

    @property
    def aliased(self) -> str:
        return f"{self._client.table(self.name)} AS {_ALIAS}"

    def value(self, name: str) -> str:
        """Returns the SQL for a field's value, in a query on `aliased`."""
        kind, staged = self.schema.field(name).type, self._numbered.field(self.schema.get_field_index(name))
        sql = f"{_ALIAS}.{self._client.quote(staged.name)}"
        return sql if staged.type == kind else self._client.cast(sql, kind)

    def write(self, rows: pa.Table) -> None:
        """Adds rows of `schema`. They are in the table after `flush`."""
        import pyarrow.parquet as pq

        with as_unavailable("the temporary folder", ()):
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="filedge-")  # noqa: SIM115 - It outlives the call.
                self._writer = pq.ParquetWriter(self._file, self._numbered, store_schema=False)
            self._writer.write_table(pa.Table.from_arrays(rows.columns, schema=self._numbered))
        self._unsent_rows += len(rows)
        if self._file.tell() >= FILE_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._file is None:
            return
        with as_unavailable("the temporary folder", ()):
            self._writer.close()
            self._file.seek(0)
        if not self._exists:
            self._exists = True
            self._client.create_staging_table(self.name, self._numbered)
        arrived = self._client.upload(self.name, self._numbered, self._file)
        if arrived != self._unsent_rows:
            detail = f"{self._client.namespace}: {arrived} of {self._unsent_rows} staged rows arrived"
            raise Unavailable("destination_unavailable", detail)
        self._close_file()

    def drop(self) -> None:
        """Drops the table. One that cannot be dropped now ends with its session, or expires."""
        self._close_file()
        if self._exists:
            self._exists = False
            with suppress(Unavailable):
                self._client.drop_table(self.name)

    def _close_file(self) -> None:
        if self._file is not None:
            with suppress(OSError), self._file:
                if self._writer:
                    self._writer.close()
        self._file, self._writer, self._unsent_rows = None, None, 0
