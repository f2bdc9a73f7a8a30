"""Whatever a manifest or a part holds, the answer is findings and never a crash."""

import json
import os
import random

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests import rivet
from filedge_dagster.storage import open_folder
from tests.support.manifests import verify_as
from tests.support.rivet import Export, edit, orders, parts_of, replace_part

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
ROW_HASH = {"column": "id", "covered": True, "render": "xxh3-128-i64-arrow-display-us-v2"}
VALUES = [
    *(None, True, False, 0, 1, -1, 2**64, 1.5, [], [None], ["id"], {}, {"key_column": "id"}, ROW_HASH),
    *("", ".", "..", "\0", "\ud800", "é" * 5000, "9" * 5000, "10", "id", "note", "xxh3:", "a//b"),
    *(
        "success",
        "running",
        "failed",
        "quarantined",
        "cdc",
        "keyset",
        "incremental",
        "full",
        "csv",
        "parquet",
    ),
    *("9999-12-31T23:59:59-23:59", "2026-02-30T00:00:00Z", "2020-01-01T00:00:00Z", "2040-01-01T00:00:00Z"),
]


def exercise(path, keyset=None):
    folder = open_folder(path)
    result = verify_as("rivet", folder, Limits())
    json.dumps(result.as_json(), ensure_ascii=False).encode()
    for run in rivet.read(folder, folder.list(), Limits(), keyset=keyset).runs:
        if run.loadable:
            try:
                rows = sum(len(rivet.as_log(b, run)) for b in rivet.RunRows(folder, run, Limits()).batches())
            except BadInput:
                assert rivet.verify_run(folder, run, Limits())
            else:
                assert rows == run.manifest.row_count
    return result


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


HISTORIES = {
    "incremental": lambda e: [
        e.incremental(orders([1]), high=10),
        e.incremental(orders([2]), low=10, high=20),
    ],
    "split": lambda e: [e.unit(0, orders([1]), hi=10, row_hash=ROW_HASH), e.unit(1, orders([11]), lo=10)],
    "cdc": lambda e: [e.baseline(orders([1])), e.changes(("insert", "0/1", 2, "b"))],
}


@pytest.mark.parametrize("history", HISTORIES)
def test_any_value_in_any_field(tmp_path, history):
    chance = random.Random(history)
    manifests = HISTORIES[history](Export(tmp_path))
    sound = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def mutate(document):
        for node, key in chance.sample(list(places(document)), chance.choice([1, 1, 2])):
            node[key] = chance.choice(VALUES)
            if isinstance(node, dict) and chance.random() < 0.1:
                del node[key]

    verdicts = set()
    for _ in range(ROUNDS):
        manifest = chance.choice(manifests)
        edit(manifest, mutate)
        verdicts.add(exercise(tmp_path, chance.choice([None, "add", "replace"])).ok)
        verify_as("rivet", open_folder(tmp_path), Limits(), manifest.relative_to(tmp_path).as_posix())
        for path, content in sound.items():
            path.write_bytes(content)
    assert False in verdicts


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_any_bytes_in_a_part_whose_hashes_agree(tmp_path, kind):
    chance = random.Random(kind)
    export = Export(tmp_path)
    manifest = export.changes(*(("insert", f"0/{n}", n, f'"{n}"\n') for n in range(40)), format=kind)
    sound = parts_of(manifest)[0].read_bytes()
    caught = 0
    for _ in range(ROUNDS):
        content = bytearray(sound)
        for _ in range(chance.choice([1, 1, 4])):
            content[chance.randrange(len(content))] = chance.choice([chance.randrange(256), *b'\0\xff",\n'])
        replace_part(manifest, bytes(content))
        caught += not exercise(tmp_path).ok
    assert caught > ROUNDS / 5


def test_a_footer_that_would_abort_pyarrow(tmp_path):
    manifest = Export(tmp_path).full(orders([1, 2]))
    # The schema now says that the last column is required, and its chunk's statistics say otherwise.
    content = parts_of(manifest)[0].read_bytes()
    replace_part(manifest, content.replace(b"\x25\x02\x18\x04note", b"\x25\x00\x18\x04note"))
    [finding] = [finding for finding in exercise(tmp_path).findings if finding.code == "part_unreadable"]
    assert "histogram" in finding.message


@pytest.mark.parametrize(
    "column",
    [
        pa.nulls(2),
        pa.array([{"a": 1}, None]),
        pa.array([[[1]], None]),
        pa.array([[None], None]),
        pa.array([None, None], pa.list_(pa.string())),
        pa.array([None, None], pa.binary()),
        pa.array(["a", None]).dictionary_encode(),
        pa.array(["a", None], pa.large_string()),
        pa.array([[bytes(16)], None], pa.list_(pa.binary(16))),
        pa.array([2**62, -(2**63)], pa.timestamp("us")),
        pa.array([2**31 - 1, None], pa.date32()),
        pa.array([2**40, -1], pa.time64("us")),
        pa.array([1, None], pa.duration("s")),
        pa.array([1, None], pa.int8()),
        pa.array([b"\xff", b""]).view(pa.string()),
    ],
    ids=lambda column: str(column.type),
)
@pytest.mark.parametrize("key", [None, "note"])
def test_any_type_of_column(tmp_path, column, key):
    manifest = Export(tmp_path).full(orders([1, 2]), row_hash=ROW_HASH, checksum_key_column=key)
    replace_part(manifest, pa.table({"id": [1, 2], "note": column}))
    assert exercise(tmp_path).findings
