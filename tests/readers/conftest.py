import base64

import pytest

from filedge_dagster.readers import stream
from filedge_dagster.readers.formats import payload as unpack
from filedge_dagster.readers.formats.delimited import parser as delimited


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few hundred bytes span many blocks and batches."""
    monkeypatch.setattr(unpack, "BLOCK_BYTES", 64)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 128)
    monkeypatch.setattr(stream, "BATCH_BYTES", 1)


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("COLUMN_KEY", base64.b64encode(bytes(range(32))).decode())
    return {"key": "env:COLUMN_KEY"}
