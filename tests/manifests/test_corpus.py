import json
import subprocess

import pytest

from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests import corpus
from filedge_dagster.storage import open_folder
from tests.support.corpus import HEADER, ROWS, row, write
from tests.support.manifests import recognize_as, verify_as
from tests.support.tools import CONDA, program


def read(path, **options):
    folder = open_folder(path)
    return corpus.read(folder, folder.list(), Limits(), **options)


def ingestion(path, rows=ROWS, **about):
    write(path, rows, **about)
    return read(path).databases["manuals"][-1]


def codes(path, only=None, **limits):
    return [
        finding.code for finding in verify_as("corpus", open_folder(path), Limits(**limits), only).findings
    ]


def test_a_sound_pair(tmp_path):
    found = ingestion(tmp_path)
    assert [document.trusted for document in found.documents] == [True, False, True, False]
    assert [raw.path for raw in found.manifests] == ["manuals.csv", "manuals.yaml"]
    assert codes(tmp_path) == codes(tmp_path, "manuals.csv") == codes(tmp_path, "manuals.yaml") == []
    assert ingestion(tmp_path, substrate=None).substrate_digest == "unknown"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("first", "separator"), [("", ";"), ("sep=;", ";"), ("", ","), ("", "\t")])
def test_a_spreadsheet_changes_nothing(tmp_path, encoding, first, separator):
    expected = ingestion(tmp_path).documents
    lines = [separator.join(cells).rstrip(separator) for cells in (HEADER, *ROWS)]
    (tmp_path / "manuals.csv").write_text("\r\n".join([first, *lines, separator * 5, ""]), encoding=encoding)
    assert recognize_as("corpus", open_folder(tmp_path), open_folder(tmp_path).list())
    assert (read(tmp_path).databases["manuals"][0].documents, codes(tmp_path)) == (expected, [])


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16-le"])
def test_an_encoding_is_declared_and_never_guessed(tmp_path, encoding):
    table = write(tmp_path, [row("a.pdf"), row("Plzeň.pdf")])
    table.write_bytes(table.read_bytes().decode().encode(encoding))
    [finding] = read(tmp_path).findings
    assert (finding.code, "set the entry's `encoding`" in finding.message) == ("invalid_encoding", True)
    [found] = read(tmp_path, encoding=encoding).databases["manuals"]
    assert (found.documents[1].uri, found.findings) == ("file:///shelf/Plzeň.pdf", [])


def test_headings_and_values_as_a_person_retypes_them(tmp_path):
    header = [name.replace("_", " ").title() for name in HEADER]
    rows = [row(f"{score}.pdf", identifier=("PM 1", "LLM", score)) for score in ("4.0", "4,00", "4.00E+00")]
    write(tmp_path, rows, header=header)
    [found] = read(tmp_path).databases["manuals"]
    assert [(d.identifier_certainty, d.trusted) for d in found.documents] == [(4, True)] * 3
    assert found.findings == []


def test_old_columns_are_never_trusted(tmp_path):
    found = ingestion(tmp_path, [cells[:4] for cells in ROWS], header=HEADER[:4])
    assert (found.findings, found.summary["trusted_identifiers"]) == ([], 0)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"documents": 5}, "record_count_mismatch"),
        ({"documents": "four"}, "manifest_inconsistent"),
        ({"substrate": {1: 1, "a": 2}}, "manifest_malformed_yaml"),
        ({"rows": [row("a", "")]}, "document_without_identity"),
        ({"rows": [row("a"), row("a", "other")]}, "manifest_inconsistent"),
        ({"rows": [row("a"), row("a")]}, "duplicate_document"),
        ({"rows": [row("a", identifier=("X", "llm", "9"))]}, "invalid_provenance"),
        ({"rows": [["file:///a", "1.1E+63", "", "", "", ""]]}, "cannot_verify"),
        ({"rows": [[*row("a"), "more"]]}, "manifest_malformed_csv"),
        ({"header": ["link", *HEADER[1:]]}, "manifest_missing_required_field"),
    ],
)
def test_faults(tmp_path, options, code):
    write(tmp_path, **options)
    assert codes(tmp_path) == [code]


@pytest.mark.parametrize("cut", [3, 5])
def test_a_row_cut_short(tmp_path, cut):
    path = write(tmp_path)
    path.write_bytes(path.read_bytes()[:-cut])
    assert codes(tmp_path) == ["manifest_malformed_csv"]


@pytest.mark.parametrize("name", ["manuals.csv", "manuals.yaml"])
def test_half_a_pair_is_recognised_and_refused(tmp_path, name):
    write(tmp_path).with_name(name).unlink()
    folder = open_folder(tmp_path)
    assert recognize_as("corpus", folder, folder.list())
    assert [(f.code, f.path) for f in read(tmp_path).findings] == [("manifest_missing", name)]


def test_ordinary_files_are_no_corpus(tmp_path):
    (tmp_path / "pipeline.csv").write_text("id,uri\n1,x\n")
    (tmp_path / "pipeline.yaml").write_text("format: csv\n")
    folder = open_folder(tmp_path)
    assert (recognize_as("corpus", folder, folder.list()), read(tmp_path).databases) == (False, {})


def test_limits(tmp_path):
    write(tmp_path)
    for limit in ({"line_bytes": 100}, {"manifest_bytes": 300}, {"nesting": 2}):
        assert codes(tmp_path, **limit) == ["limit_exceeded"]


def test_ingestions_are_grouped_and_ordered(tmp_path):
    write(tmp_path, stem="b", database="manuals", extracted_at="2020-01-01T00:00:00Z")
    write(tmp_path, ROWS[:1], stem="a", database="manuals", extracted_at="2020-02-01", substrate={"x": 1})
    write(tmp_path, stem="recipes", extracted_at="2020-01-15")
    reading = read(tmp_path)
    assert [found.path for found in reading.databases["manuals"]] == ["b.csv", "a.csv"]
    assert (reading.summary["database"], reading.summary["documents"]) == ("manuals", 1)
    assert codes(tmp_path) == ["substrate_changed"]


def test_the_data_version_follows_documents_and_substrate(tmp_path):
    version = ingestion(tmp_path).data_version
    moved = [[cells[0].replace("shelf", "attic"), *cells[1:]] for cells in reversed(ROWS)]
    assert ingestion(tmp_path, moved).data_version == version
    assert ingestion(tmp_path, ROWS[1:]).data_version != version
    assert ingestion(tmp_path, substrate={"x": 1}).data_version != version


def test_diff(tmp_path):
    same = [row("p", url="u:p"), row("copy1", "c"), row("copy2", "c")]
    before = [
        *same,
        row("gone"),
        row("old", "m"),
        row("e", "1", "u:e"),
        row("p#attachment=a%20b", "p", "u:p"),
    ]
    after = [*same, row("new", "m"), row("e", "2", "u:e"), row("p#attachment=a b", "p", "u:p")]
    after += [row("p#attachment=c", "p", "u:p")]
    earlier = json.loads(json.dumps(corpus.snapshot(ingestion(tmp_path, before))))
    found = corpus.diff(earlier, ingestion(tmp_path, after, substrate={"x": 1}))
    assert json.loads(json.dumps(found.as_json()).replace("file:///shelf/", "")) == {
        "added": ["p#attachment=c"],
        "removed": ["gone"],
        "changed": ["e"],
        "moved": [["old", "new"], ["p#attachment=a%20b", "p#attachment=a b"]],
        "substrate_changed": True,
    }


def test_documents_are_hashed_only_inside_their_folder(tmp_path):
    (shelf := tmp_path / "shelf").mkdir()
    for path in (shelf / "a b", shelf / "edited", tmp_path / "outside"):
        path.write_text("text")
    (shelf / "link").symlink_to(tmp_path / "outside")
    rows = [row(name, "text", root=shelf.as_uri()) for name in ("a%20b", "a%20b#attachment=x")]
    rows += [row(name, root=shelf.as_uri()) for name in ("edited", "link", "../outside", "absent", "%00")]
    assert ingestion(tmp_path / "in", rows).findings == []
    reading = read(tmp_path / "in", documents_dir=open_folder(shelf))
    assert [finding.code for finding in reading.findings] == ["content_hash_mismatch", "cannot_verify"]
    assert (reading.documents_hashed, "4 of 6" in reading.findings[1].message) == (2, True)


def test_secrets_are_masked(tmp_path):
    found = ingestion(
        tmp_path, [row("a", url="https://example.org/?token=hush")], substrate={"api_key": "hush"}
    )
    assert "hush" not in repr(found) + str(corpus.snapshot(found)) + "".join(m.text for m in found.manifests)


def test_nested_secrets_are_masked_and_their_neighbours_kept(tmp_path):
    found = ingestion(tmp_path, store={"credentials": {"id": "hush"}, "secrets": ["hush"], "region": "north"})
    assert "hush" not in found.manifests[1].text
    assert '"region": "north"' in found.manifests[1].text


def test_links_that_lead_outside_are_refused(tmp_path):
    (tmp_path / "in").mkdir()
    for path in (write(tmp_path), tmp_path / "manuals.yaml"):
        (tmp_path / "in" / path.name).symlink_to(path)
    assert codes(tmp_path / "in") == ["unsafe_path"] * 2


PRODUCER = """
import itertools, json, pathlib, sys
from exquisite import manifest, worksheets

path = pathlib.Path(sys.argv[1])
cases = itertools.product(["", " PM 1 ", 'Ü "7",\\n8'], [None, "llm", "override"], [None, 0, 3, 4, "5"])
manifest.write(path, [
    manifest.from_metadata(f"file:///d/{n}.pdf" + "#attachment=a%20b.txt" * (n % 2), {
        "sha256": f"{n // 2:064x}" if n % 3 else None, "source_url": f"https://example.org/{n}",
        "document_identifier": name, "identifier_source": source, "identifier_certainty": score})
    for n, (name, source, score) in enumerate(cases)
])
path.with_suffix(".yaml").write_text("documents: 45\\nsubstrate: {z: {b: 1.5, a: é}, k: [1, null]}\\n")
read = manifest.load(path)
rows = [[*vars(d).values(), d.attachment, d.trusted_identifier] for d in read.documents]
print(json.dumps([read.database, worksheets.substrate_digest(read), rows]))
"""


def test_we_agree_with_exquisite(tmp_path):
    argv = [program("python", CONDA), "-X", "utf8", "-c", PRODUCER, tmp_path / "manuals.csv"]
    theirs = json.loads(subprocess.run(argv, check=True, capture_output=True).stdout)
    (ours,) = read(tmp_path).databases["manuals"]
    rows = [[*document, document.attachment, document.trusted] for document in ours.documents]
    assert ([ours.database, ours.substrate_digest, rows], ours.findings) == (theirs, [])
