"""CDC rows: their order in the source's log, and their shape as a log or as changes by key."""

import json
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.manifests.rivet.cells import storage
from filedge_dagster.manifests.rivet.layout import CHANGE_COLUMNS
from filedge_dagster.manifests.rivet.runs import RivetRun

_OPERATIONS = {"insert", "update", "delete"}
_POSTGRES_LSN = re.compile(r"([0-9A-Fa-f]{1,8})/([0-9A-Fa-f]{1,8})")
_BINLOG_NUMBER = re.compile(r".*\.([0-9]{1,20})")
_HEXADECIMAL = re.compile(r"[0-9A-Fa-f]+")


def log_schema(schema: pa.Schema, run: RivetRun) -> pa.Schema:
    """The schema of a run's rows in a change log: `__op`, `__pos` and `__seq`, then the data."""
    sequence = pa.string() if run.manifest.format == "csv" else pa.int64()
    leading = zip(CHANGE_COLUMNS, (pa.string(), pa.string(), sequence), strict=True)
    return pa.schema([*leading, *(field for field in schema if field.name not in CHANGE_COLUMNS)])


def as_log(batch: pa.Table, run: RivetRun) -> pa.Table:
    """A batch in `log_schema`. A baseline's rows have NULL in the three change columns, as in Rivet."""
    schema, present = log_schema(batch.schema, run), set(batch.column_names)
    columns = [batch[f.name] if f.name in present else pa.nulls(len(batch), f.type) for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def as_changes(batch: pa.Table, run: RivetRun) -> tuple[pa.Table, pa.Array, pa.Array]:
    """The data columns, whether each row deletes its key, and a text that sorts bytewise in event order.

    The rows of a run that is not CDC, such as a baseline, sort below every change, and by their run's
    `ordered_at`. Raises `BadInput` (`change_unreadable`) for an unknown operation or position.
    """
    if run.manifest.strategy != "cdc":
        moment = f"0{run.ordered_at.timestamp():020.6f}"
        return batch, pa.repeat(False, len(batch)), pa.repeat(moment, len(batch))
    try:
        _check_columns(batch)
        order = pc.binary_join_element_wise("1", _positions(batch, run), _sequences(batch), " ")
    except ValueError as error:
        raise BadInput("change_unreadable", f"{run.path}: {error}") from error
    return batch.drop_columns(list(CHANGE_COLUMNS)), pc.equal(storage(batch["__op"]), "delete"), order


class LogOrder:
    """Checks that a CDC run's log positions never go backwards. It is given each table of the run."""

    def __init__(self, run: RivetRun) -> None:
        self._run = run
        self._last = pa.array([""])
        self._finding: Finding | None = None

    def add(self, table: pa.Table, part: str, rows_before: int) -> None:
        if self._run.manifest.strategy != "cdc" or self._finding or not len(table):
            return
        try:
            _check_columns(table)
            _sequences(table)
            positions = _positions(table, self._run)
        except _UnknownValue as error:
            self._finding = Finding.warning("cannot_verify", part, str(error), "__pos")
            return
        except ValueError as error:
            self._finding = Finding.error("change_unreadable", part, str(error))
            return
        backwards = pc.indices_nonzero(pc.less(positions, pa.concat_arrays([self._last, positions[:-1]])))
        self._last = positions[-1:]
        if len(backwards):
            cause = f"__pos goes backwards in row {rows_before + backwards[0].as_py() + 1:,}"
            self._finding = Finding.error("changes_out_of_order", part, cause)

    def findings(self) -> Iterator[Finding]:
        if self._finding:
            yield self._finding


class _UnknownValue(ValueError):
    """A value that cannot be interpreted, but that a later Rivet or another engine may validly write."""


def _check_columns(table: pa.Table) -> None:
    for name in CHANGE_COLUMNS:
        if name not in table.column_names or table[name].null_count:
            raise ValueError(f"the column {name} is missing or has nulls")
        if table[name].type not in (pa.string(), pa.int64() if name == "__seq" else pa.string()):
            raise ValueError(f"the column {name} has the type {table[name].type}")
    if not set(pc.unique(table["__op"]).to_pylist()) <= _OPERATIONS:
        raise _UnknownValue("__op has an operation other than insert, update and delete")


def _sequences(table: pa.Table) -> pa.Array:
    try:
        numbers = storage(table["__seq"]).cast(pa.uint64())
    except pa.ArrowInvalid:  # Its message quotes the cell.
        raise ValueError("__seq has a value that is not a whole number of 0 or more") from None
    return pc.ascii_lpad(numbers.cast(pa.string()), 20, "0")


def _positions(table: pa.Table, run: RivetRun) -> pa.Array:
    encoded = storage(table["__pos"]).dictionary_encode()
    engine = run.manifest.source.engine
    keys = [_sortable(position, engine) for position in encoded.dictionary.to_pylist()]
    return pa.array(keys, pa.string()).take(encoded.indices)


def _sortable(position: str, engine: str) -> str:
    try:
        fields = json.loads(position)
    except (ValueError, RecursionError):
        fields = None
    match engine, fields:
        case "postgres", {"lsn": str(lsn)} if halves := _POSTGRES_LSN.fullmatch(lsn):
            return f"{int(halves[1], 16):08X}{int(halves[2], 16):08X}"
        case "mysql", {"file": str(file), "pos": int(offset)} if number := _BINLOG_NUMBER.fullmatch(file):
            return f"{int(number[1]):020}{offset:020}"
        case "mssql", {"lsn": str(lsn)} if _HEXADECIMAL.fullmatch(lsn):
            return lsn.upper().zfill(32)
        case "mongo", {"_data": str(token)} if _HEXADECIMAL.fullmatch(token):
            return token.upper()
    raise _UnknownValue(f"__pos has a {engine:.40} position whose order is not known")
