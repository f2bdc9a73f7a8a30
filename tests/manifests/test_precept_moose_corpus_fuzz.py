"""Seeded damage. Whatever the input, the result is findings and values that can be stored."""

import json
import os
import random

import fsspec
import pytest

from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests import corpus, moose, precept
from filedge_dagster.manifests.precept.runs import runs_of
from filedge_dagster.storage import open_folder
from tests.support import corpus as corpus_files
from tests.support import moose as moose_files
from tests.support import precept as precept_files
from tests.support.manifests import verify_as

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
VALUES = [None, True, -1, 0, 2, 0.5, 10**400, "INFINITE", "", "../x", "x" * 300, "\ud800\0", "{a}", [], {}]
VALUES += [[[]], [None], {"a": {}}, "0001-01-01T00:00:00+23:00", "write", "table", "not_run", "reads"]
PIECES = [b'"', b"\0", b"\xff", b"\n", b"\r", b",", b";", b"[", b"{", b": ", b"&a ", b"*a ", b"<<: ", b"? "]
PIECES += [b"!!%s " % tag for tag in b"int float bool timestamp set binary omap pairs map".split()]
PIECES += [b".inf", b"0x" + b"f" * 5000, b'"\\ud800"', b'"\\0"', b"2026-13-01", b"\\u0000", b"9" * 5000]


def damage_value(document, chance):
    places, waiting = [], [document]
    while waiting:
        parent = waiting.pop()
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            places.append((parent, key))
            if isinstance(parent[key], dict | list):
                waiting.append(parent[key])
    parent, key = chance.choice(places)
    if chance.random() < 0.2:
        del parent[key]
    else:
        parent[key] = chance.choice(VALUES)
    return json.dumps(document).replace('"INFINITE"', "1e999").encode()


def damage_bytes(content, chance):
    for _ in range(chance.randint(1, 2)):
        starts = [n + 1 for n, byte in enumerate(content) if byte in b" \n"] or [0]
        start = chance.choice(starts) if chance.random() < 0.7 else chance.randrange(len(content) + 1)
        content = (
            content[:start] + chance.choice(PIECES) + content[start + chance.choice([0, 1, 3, 4, 999]) :]
        )
    return content


def damage(path, chance):
    content = path.read_bytes()
    whole = path.suffix == ".json" and chance.random() < 0.8
    path.write_bytes(damage_value(json.loads(content), chance) if whole else damage_bytes(content, chance))


def shown_of_precept(root, folder, chance):
    first = precept_files.write(root, precept_files.manifest(state="failed"))
    rejects = precept_files.write_with_rejects(root, precept_files.manifest(attempt=2))
    damage(chance.choice([first, rejects, *[first.with_name("attempt-2.json")] * 3]), chance)
    reading = precept.read(folder, folder.list(), Limits())
    shown = [[run.latest.metadata(), run.latest.node_table()] for run in runs_of(reading.documents.values())]
    shown += [[workflow.name, workflow.sources, workflow.write_nodes] for workflow in reading.workflows]
    return reading, reading.manifests, shown


def shown_of_moose(root, folder, chance):
    document = moose_files.manifest()
    policy = {"encryption": "none", "retention_days": 3}
    document["edges"] += [
        moose_files.new_edge("dlq", "retries_from", "stream", privacy_tags=["a"], policy=policy)
    ]
    damage(moose_files.write(root, document), chance)
    lineage = moose.read(folder, None, Limits())
    nodes = lineage.nodes.values()
    shown = [
        [n.kinds, n.group, n.description, n.code_ref and n.code_ref.url, lineage.metadata(n.id)]
        for n in nodes
    ]
    return lineage, filter(None, [lineage.manifest]), shown


def shown_of_corpus(root, folder, chance):
    table = corpus_files.write(root, database="db", extracted_at="2026-01-01", chunks=3)
    damage(chance.choice([table, table.with_suffix(".yaml")]), chance)
    reading = corpus.read(folder, folder.list(), Limits(), documents_dir=folder)
    found = [ingestion for ingestions in reading.databases.values() for ingestion in ingestions]
    return (
        reading,
        reading.manifests,
        [[i.about, corpus.diff(corpus.snapshot(i), i).as_json()] for i in found],
    )


@pytest.mark.parametrize("show", [shown_of_precept, shown_of_moose, shown_of_corpus])
def test_damage_gives_only_findings(tmp_path, show):
    refused = 0
    for seed in range(ROUNDS):
        result, manifests, shown = show(tmp_path, open_folder(tmp_path), random.Random(seed))
        stored = [result.summary, shown, [f.as_json() for f in result.findings], [m.text for m in manifests]]
        json.dumps(stored, allow_nan=False, ensure_ascii=False).encode()
        refused += any(finding.severity == "error" for finding in result.findings)
    assert refused > ROUNDS / 3


@pytest.mark.parametrize(("reader", "files"), [(precept, precept_files), (moose, moose_files)])
def test_a_flood_of_faults_gives_few_findings(tmp_path, reader, files):
    files.write(tmp_path, files.manifest() | {"nodes": [0] * 100_000})
    result = verify_as(reader.__name__.rpartition(".")[2], open_folder(tmp_path), Limits())
    assert not result.ok
    assert len(result.findings) < 60


def test_an_object_store_reads_the_same(tmp_path):
    precept_files.write_with_rejects(tmp_path, precept_files.manifest())
    moose_files.write(tmp_path, moose_files.manifest())
    corpus_files.write(tmp_path)
    store = fsspec.filesystem("memory")
    store.put(str(tmp_path), "/formats", recursive=True)
    for kind in ("precept", "moose", "corpus"):
        remote = verify_as(kind, open_folder("memory://formats"), Limits())
        assert remote.ok
        local = verify_as(kind, open_folder(tmp_path), Limits())
        assert repr(remote) == repr(local).replace(str(tmp_path), "memory://formats")
    store.rm("/formats", recursive=True)
