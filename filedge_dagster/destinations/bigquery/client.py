"""Talks to BigQuery. A transaction is one script, so it ends by itself if this process dies."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime, timedelta
from typing import IO, Any

import pyarrow as pa
from google.api_core.exceptions import Conflict, GoogleAPICallError, NotFound, PreconditionFailed
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery
from google.cloud.bigquery.retry import DEFAULT_JOB_RETRY, DEFAULT_RETRY

from filedge_dagster.config.connectors.warehouses import BigQueryConnector
from filedge_dagster.destinations.bigquery.types import base_name, described, schema_fields
from filedge_dagster.destinations.contract import HASH_COLUMN, MarkerConflict
from filedge_dagster.destinations.errors import as_unavailable
from filedge_dagster.destinations.schema.arrays import INSTANT
from filedge_dagster.destinations.warehouse.client import (
    PAGE_ROWS,
    Statement,
    TransactionAborted,
    WarehouseClient,
    WarehouseColumn,
)
from filedge_dagster.destinations.warehouse.types import LOCAL_TIME

STAGING_LIFETIME = timedelta(days=1)
_REQUEST_SECONDS = 300


class BigQueryClient(WarehouseClient):
    def __init__(self, connector: BigQueryConnector) -> None:
        self.namespace = f"{connector.project}.{connector.dataset}"
        self.wait_seconds = connector.lock_timeout_seconds
        self.max_value_bytes = dict.fromkeys((pa.string(), pa.binary()), 64 << 20)
        self._dataset = bigquery.DatasetReference(connector.project, connector.dataset)
        self._retry = DEFAULT_RETRY.with_timeout(self.wait_seconds)
        self._limits: dict[str, Any] = {"retry": self._retry, "timeout": _REQUEST_SECONDS}
        self._open_job: str | None = None
        """The id of a transaction's job, until its outcome is known."""
        is_plain_text = (connector.endpoint or "").startswith("http://")
        with self.errors():
            self._api = bigquery.Client(
                connector.project,
                AnonymousCredentials() if is_plain_text else None,  # type: ignore[no-untyped-call]
                client_options={"api_endpoint": connector.endpoint},
            )
            # A job can be looked up only with its location.
            dataset = self._api.get_dataset(self._dataset, **self._limits)
            self._location = connector.location or dataset.location

    def errors(self) -> AbstractContextManager[None]:
        return as_unavailable(self.namespace, ())

    def quote(self, name: str) -> str:
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"

    def table(self, name: str) -> str:
        return self.quote(f"{self.namespace}.{name}")

    def placeholder(self, name: str) -> str:
        return f"@{name}"

    def cast(self, sql: str, kind: pa.DataType) -> str:
        return f"CAST({sql} AS {base_name(kind)})"

    def staged_type(self, kind: pa.DataType) -> pa.DataType:
        """Returns the type to upload `kind` in. BigQuery reads every Parquet timestamp as an instant."""
        return INSTANT if kind == LOCAL_TIME else kind

    def describe(self, table: str) -> list[WarehouseColumn] | None:
        with self.errors():
            try:
                return described(self._api.get_table(self._dataset.table(table), **self._limits))
            except NotFound:
                return None

    def execute(self, sql: str) -> None:
        with self.errors():
            self._query(Statement(sql))

    def pages(self, query: Statement) -> Iterator[Sequence[Sequence[Any]]]:
        with self.errors():
            for page in self._query(query).pages:
                yield [tuple(row) for row in page]

    def create_table(self, table: str, schema: pa.Schema) -> None:
        new = bigquery.Table(self._dataset.table(table), schema_fields(schema))
        if HASH_COLUMN in schema.names:  # Finding a delivery's rows then reads little of the table.
            new.clustering_fields = [HASH_COLUMN]
        with self.errors():
            self._api.create_table(new, exists_ok=True, **self._limits)

    def add_columns(self, table: str, schema: pa.Schema) -> None:
        with self.errors():
            found = self._api.get_table(self._dataset.table(table), **self._limits)
            present = {field.name.lower() for field in found.schema}
            found.schema = [
                *found.schema,
                *(f for f in schema_fields(schema) if f.name.lower() not in present),
            ]
            try:
                self._api.update_table(found, ["schema"], **self._limits)
            except PreconditionFailed:
                raise MarkerConflict(f"{self.namespace}.{table} was changed meanwhile") from None

    def drop_table(self, table: str) -> None:
        with self.errors():
            self._api.delete_table(self._dataset.table(table), not_found_ok=True, **self._limits)

    def create_staging_table(self, table: str, schema: pa.Schema) -> None:
        new = bigquery.Table(self._dataset.table(table), schema_fields(schema, with_digits=False))
        new.expires = datetime.now(UTC) + STAGING_LIFETIME
        with self.errors():
            self._api.create_table(new, exists_ok=True, **self._limits)

    def upload(self, table: str, schema: pa.Schema, parquet: IO[bytes]) -> int:
        config = bigquery.LoadJobConfig(
            source_format="PARQUET",
            decimal_target_types=["NUMERIC", "BIGNUMERIC"],
            create_disposition="CREATE_NEVER",
            write_disposition="WRITE_APPEND",
        )
        with self.errors():
            job = self._api.load_table_from_file(
                parquet,
                self._dataset.table(table),
                size=os.fstat(parquet.fileno()).st_size,
                job_id=_job_id(),
                location=self._location,
                job_config=config,
                timeout=_REQUEST_SECONDS,
            )
            job.result(retry=self._retry)
            return job.output_rows or 0

    def transact(self, guard: Statement, statements: Sequence[Statement]) -> None:
        check = "ASSERT @@row_count = 1 AS 'another run has committed'"
        script = ["BEGIN TRANSACTION", guard.sql, check, *(s.sql for s in statements), "COMMIT TRANSACTION"]
        config = _config({name: text for s in (guard, *statements) for name, text in s.parameters.items()})
        self._open_job = job_id = _job_id()
        with self.errors():
            try:
                job = self._api.query(
                    ";\n".join(script),
                    config,
                    job_id,
                    location=self._location,
                    job_retry=None,
                    **self._limits,
                )
            except Conflict:  # The request was repeated, and the first had arrived.
                job = self._job(job_id)
            try:
                job.result(retry=self._retry, job_retry=None)
            except GoogleAPICallError as error:
                job.reload(**self._limits)  # The error may be the request's, and not the job's.
                if not job.error_result or job.error_result.get("reason") == "accessDenied":
                    raise
                self._open_job = None
                raise TransactionAborted(
                    "destination_unavailable", f"{self.namespace}: {error.message}"
                ) from None
        self._open_job = None

    def await_transaction(self, lock: str) -> None:
        job_id, self._open_job = self._open_job, None
        if job_id:
            # If the job failed or never arrived, the head says so.
            with self.errors(), suppress(GoogleAPICallError):
                self._job(job_id).result(retry=self._retry, job_retry=None)

    def close(self) -> None:
        self._api.close()  # type: ignore[no-untyped-call]

    def _job(self, job_id: str) -> Any:
        return self._api.get_job(job_id, location=self._location, **self._limits)

    def _query(self, statement: Statement) -> Any:
        return self._api.query_and_wait(
            statement.sql,
            job_config=_config(statement.parameters),
            location=self._location,
            api_timeout=_REQUEST_SECONDS,
            retry=self._retry,
            job_retry=DEFAULT_JOB_RETRY.with_timeout(self.wait_seconds),
            page_size=PAGE_ROWS,
        )


def _config(parameters: Mapping[str, str]) -> bigquery.QueryJobConfig:
    bound = [bigquery.ScalarQueryParameter(name, "STRING", text) for name, text in parameters.items()]
    return bigquery.QueryJobConfig(query_parameters=bound)


def _job_id() -> str:
    return f"filedge_{secrets.token_hex(16)}"
