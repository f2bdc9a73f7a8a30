"""Decoding, YAML and limits, as all manifests and project files share them."""

import re

import pyarrow as pa
import pytest

from filedge_dagster import load_project, verify
from filedge_dagster.core.decoding import decode
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.yaml_documents import parse_yaml
from tests.support import corpus
from tests.support.rivet import Export, orders, replace_part
from tests.support.zone import event, put, rows_csv


@pytest.mark.parametrize("saved_as", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_wins_over_the_declared_encoding(saved_as):
    assert decode("Plzeň".encode(saved_as), "a", "invalid_encoding", "cp1250") == "Plzeň"


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("a\nb\nPlzeň".encode("cp1250"), 3),
        (b"\xef\xbb\xbfa\n\xff", 2),
        ("a\nb".encode("utf-16") + b"\0", 2),
        ("{}".encode("utf-16-le"), 1),
        ("{}".encode("utf-32"), 1),
    ],
    ids=["cp1250", "after a mark", "utf-16 cut short", "utf-16 without a mark", "utf-32"],
)
def test_text_in_another_encoding_is_refused_with_its_line(content, line):
    with pytest.raises(BadInput, match=f"manifest_malformed_json: a: line {line} .*Save it as UTF-8"):
        decode(content, "a", "manifest_malformed_json")


def test_yaml_words_and_codes_stay_text():
    text = "[NO, on, 12:30, 010, 1234e56, 0, 10, 1.5, true]"
    assert parse_yaml(text, "a", Limits()) == ["NO", "on", "12:30", "010", "1234e56", 0, 10, 1.5, True]


def test_a_merged_yaml_key_may_be_overridden():
    text = "a: &a {x: 1}\nb: &b {<<: *a, x: 2}\nc: {<<: *b, y: 3}\n"
    assert parse_yaml(text, "a", Limits()) == {"a": {"x": 1}, "b": {"x": 2}, "c": {"x": 2, "y": 3}}


@pytest.mark.parametrize(
    "text",
    [
        "a: hush\na: hush",
        "a: &a {x: 1}\nb: {<<: *a, y: hush, y: 2}",
        "a: !!int hush",
        "a: 'hush",
        "a: 2026-02-30",
    ],
)
def test_faulty_yaml_is_refused_without_quoting_a_value(text):
    with pytest.raises(BadInput, match="manifest_malformed_yaml") as refusal:
        parse_yaml(text, "a", Limits())
    assert "hush" not in str(refusal.value)


def test_yes_and_no_are_booleans_where_a_key_takes_one(tmp_path):
    text = """
        pipelines:
          a:
            dir: in
            storage_options: {anon: no, client_kwargs: {verify: Yes}}
            quoting: off
            columns: [{source: NO, dest: country, type: string, required: no}]
    """
    pipeline = load_project(put(tmp_path / "filedge.yaml", text)).pipelines["a"]
    assert pipeline.storage_options == {"anon": False, "client_kwargs": {"verify": True}}
    assert (pipeline.quoting, pipeline.columns[0].source, pipeline.columns[0].required) == (
        False,
        "NO",
        False,
    )


def with_sidecar(path):
    put(path / "a.csv", rows_csv(1))
    put(path / "a.csv.manifest.json", event(record_count=1))


def with_aliases(path):
    shared = ["a", "b", "c"]
    corpus.write(path, first=shared, second=shared, third=shared)


def with_repeated_texts(path):
    Export(path).full(pa.table({"note": ["x" * 5000] * 3000}))


@pytest.mark.parametrize(
    ("key", "write"),
    [
        ("sidecar_bytes", with_sidecar),
        ("nesting", with_sidecar),
        ("manifest_bytes", corpus.write),
        ("nesting", corpus.write),
        ("line_bytes", corpus.write),
        ("yaml_alias_values", with_aliases),
        ("manifest_bytes", lambda path: Export(path).full(orders([1]))),
        ("line_bytes", lambda path: Export(path).full(orders([1, 2]), format="csv")),
        ("decompression_ratio", with_repeated_texts),
    ],
)
def test_a_limit_names_its_key_and_a_value_that_works(tmp_path, key, write):
    def findings_at(value):
        return verify(tmp_path, limits=Limits(decompression_free_bytes=1, **{key: value})).findings

    write(tmp_path)
    messages = [finding.message for finding in findings_at(2) if finding.code == "limit_exceeded"]
    values = [int(re.search(rf"limits\.{key}(?::| .*Set it to) (\d+)", message)[1]) for message in messages]
    assert findings_at(max(values)) == []


def test_a_malformed_row_of_a_rivet_part_is_not_quoted(tmp_path):
    replace_part(Export(tmp_path).full(orders([1]), format="csv"), b"id,note\n1,hush,hush\n")
    [finding] = verify(tmp_path).findings
    assert (finding.code, "hush" in finding.message) == ("part_unreadable", False)
