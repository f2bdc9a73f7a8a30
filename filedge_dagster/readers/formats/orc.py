"""Reads ORC, one stripe at a time."""

from collections.abc import Iterator

import pyarrow as pa
from pyarrow.orc import ORCFile

from filedge_dagster.readers.formats.payload import PeekableStream, binary_payload, check_growth
from filedge_dagster.readers.formats.typed_tables import ROW_BYTES, cell_blocks, check_shape, damage_of
from filedge_dagster.readers.scan import CellBlock, FileScan

_BATCH_BYTES = 16 << 20


def read(stream: PeekableStream, scan: FileScan) -> Iterator[CellBlock]:
    return cell_blocks(tables(stream, scan), scan)


def tables(content: PeekableStream, scan: FileScan) -> Iterator[pa.Table]:
    """Yields an empty table with the file's schema, and then its rows. Yields nothing for a blank file."""
    with binary_payload(content, scan) as stream:
        if stream is None:
            return
        size = stream.size()
        with damage_of(stream, scan, "ORC"):
            file = ORCFile(pa.PythonFile(stream, mode="r"))
            schema = pa.schema(pa.field(field.name, field.type) for field in file.schema)
            check_shape(schema, scan)
            check_growth(scan, size, ROW_BYTES * file.nrows)
            yield pa.Table.from_batches([], schema)
            rows = unpacked = 0
            for number in range(file.nstripes):
                stripe = file.read_stripe(number)
                stripe.validate(full=True)
                rows, unpacked = rows + len(stripe), unpacked + stripe.nbytes
                check_growth(scan, size, unpacked)
                step = max(1, len(stripe) * _BATCH_BYTES // (stripe.nbytes + 1))
                for start in range(0, len(stripe), step):
                    # A copy, because a slice would count as the whole stripe wherever sizes are added up.
                    columns = [pa.concat_arrays([column[start : start + step]]) for column in stripe.columns]
                    yield pa.Table.from_arrays(columns, schema=schema)
            if rows != file.nrows:
                raise ValueError(f"its footer's row count is {file.nrows}, and it has {rows}")
