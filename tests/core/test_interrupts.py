import signal

import duckdb
import pyarrow as pa
import pytest

from filedge_dagster.core.interrupts import Terminated, preserve_interrupts, raise_on_sigterm


def interrupt_duckdb(number):
    """Send a signal while DuckDB reads a stream from Python."""

    def batches():
        signal.raise_signal(number)
        yield pa.record_batch({"a": [1]})

    stream = pa.RecordBatchReader.from_batches(pa.schema({"a": pa.int64()}), batches())
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.from_arrow(stream).fetchall()


@pytest.mark.parametrize(
    ("number", "interrupt"), [(signal.SIGTERM, Terminated), (signal.SIGINT, KeyboardInterrupt)]
)
def test_a_signal_inside_duckdb_is_still_an_interrupt(number, interrupt):
    with pytest.raises(interrupt), raise_on_sigterm(), preserve_interrupts():
        interrupt_duckdb(number)


def test_a_second_sigterm_lets_clean_up_finish_and_the_handler_is_restored():
    before, cleaned = signal.getsignal(signal.SIGTERM), False
    with pytest.raises(Terminated), raise_on_sigterm(), preserve_interrupts():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            cleaned = True
    assert (cleaned, signal.getsignal(signal.SIGTERM)) == (True, before)
