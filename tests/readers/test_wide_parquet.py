"""A Parquet file that is read in bands gives what it gives when it is read directly."""

import errno
from datetime import date

import pyarrow as pa
import pytest

from filedge_dagster.envelopes import Spool, spool
from filedge_dagster.readers.formats import parquet, parquet_bands
from tests.readers.support import columns, parquet_file, read, rows

COUNT = 700
TABLE = {
    "id": range(COUNT),
    "text": [None if n % 7 == 0 else f"é{n}" for n in range(COUNT)],
    "coded": pa.array([f"k{n // 100}" for n in range(COUNT)]).dictionary_encode(),
    "nested": [{"a": n, "b": [n, None]} for n in range(COUNT)],
    "with.dot": [date(2026, 1, 1 + n % 28) for n in range(COUNT)],
    "empty": pa.nulls(COUNT, pa.int32()),
    "late": [None] * (COUNT - 1) + [1.5],
}


def narrow_the_limits(monkeypatch):
    """Makes every file wide, and returns the list to which each band's spool is added."""
    monkeypatch.setattr(parquet, "_DIRECT_COLUMNS", 1)
    monkeypatch.setattr(parquet, "_DIRECT_BYTES", 0)
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 64)
    monkeypatch.setattr(parquet_bands, "BAND_COLUMNS", 2)
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 100)
    spools = []
    monkeypatch.setattr(parquet_bands, "Spool", lambda **keys: spools.append(Spool(**keys)) or spools[-1])
    return spools


@pytest.mark.parametrize(
    "declared", [[], columns(id="integer", text="string", late="float")], ids=["own", "declared"]
)
def test_the_rows_are_the_same(monkeypatch, declared):
    file = parquet_file(TABLE, row_group_size=300)
    direct = read(file, declared, format="parquet")
    spools = narrow_the_limits(monkeypatch)
    assert read(file, declared, format="parquet") == direct
    assert (len(direct[0]), len(spools)) == (COUNT, 3 * 4)


def test_names_that_select_other_columns_too_are_read_directly(monkeypatch):
    file = parquet_file({"a": [{"b": 1}], "c": [2], "a.b": [3]})
    spools = narrow_the_limits(monkeypatch)
    assert (rows(file, [], format="parquet"), spools) == ([({"b": 1}, 2, 3)], [])


def test_bands_whose_batches_end_in_other_places_line_up():
    def band(name, *sizes):
        numbers = iter(range(10))
        return (pa.record_batch({name: [next(numbers) for _ in range(size)]}) for size in sizes)

    joined = parquet_bands.joined_bands([band("a", 3, 3, 1), band("b", 5, 2)], encrypted=True)
    assert [row for batch in joined for row in batch.to_pylist()] == [{"a": n, "b": n} for n in range(7)]
    with pytest.raises(ValueError, match="different numbers of rows"):
        list(parquet_bands.joined_bands([band("a", 3), band("b", 2)], encrypted=False))


def test_a_full_disk_is_not_blamed_on_the_file(monkeypatch):
    def write(self, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    narrow_the_limits(monkeypatch)
    monkeypatch.setattr(Spool, "write", write)
    with pytest.raises(OSError, match=r"No space left on device.* TMPDIR"):
        rows(parquet_file(TABLE), [], format="parquet")
