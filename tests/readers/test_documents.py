"""JSON and XML documents, and paths into records."""

import gzip
import json
from decimal import Decimal
from xml.sax.saxutils import escape, quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.core.limits import Limits
from filedge_dagster.readers import Reader
from filedge_dagster.readers.formats.records import cells
from filedge_dagster.readers.rows.quarantine import quarantined_rows
from tests.readers.support import ID_NAME, columns, read, reader, refusal, rows, source

JSON, XML = {"format": "json"}, {"format": "xml", "records": "r"}
CARD = columns(id="integer", **{"card.last4": "string"})
examples = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def test_json_numbers_keep_every_digit():
    content = '[{"id": 1, "d": 12345678901234567890.10, "name": 0.00000010, "j": {"a": [1.10, 1e5, "é"]}}]'
    declared = columns(id="integer", d="decimal(30,2)", name="string", j="json")
    expected = (1, Decimal("12345678901234567890.10"), "0.00000010", '{"a": [1.10, 1E+5, "é"]}')
    assert rows(content, declared, **JSON) == [expected]


@pytest.mark.parametrize(
    "content",
    [
        '{"page": {"items": 3}, "data": {"items": [{"id": 1}, {"ID": 2, "name": ""}]}, "more": [1]}',
        '{"data.items": [{"id": 1}, {"id": 2, "name": ""}]}',
        '[{"data": {"items": [{"id": 1}]}}, {"data": {"items": [{"id": 2, "name": ""}]}}]',
    ],
)
def test_json_records_at_a_path(content):
    assert rows(content, records="data.items", **JSON) == [(1, None), (2, "")]


@pytest.mark.parametrize(
    ("content", "path", "said"),
    [
        ('{"data": {"rows": [{"id": 1}]}}', "data.items", "'data.rows'"),
        ('{"data": {"rows": [{"id": 1}]}}', None, "'data.rows'"),
        ('{"data": {"items": null}}', "data.items", "is null"),
        ('{"data": {"items": {"id": 1}}}', "data.items", "is an object"),
        ('[{"id": 1}]', "items", "remove records"),
        ('{"error": "denied"}', "items", "nothing at 'items'"),
    ],
)
def test_absent_json_records_are_never_zero_rows(content, path, said):
    message = refusal(content, records=path, **JSON)
    assert message.startswith("records_not_found") and said in message


@pytest.mark.parametrize(
    ("content", "start"),
    [
        ('[{"id": 1},\n {"id": secret}]', "malformed_json: a.csv: line 2, column 9"),
        ('[{"id": 1},\n {"id": 2', "malformed_json: a.csv: line 2"),
        ('[{"id": 1}]\n[{"id": 2}]', "malformed_json: a.csv: line 2"),
        ('{"id": 1}\n{"id": 2}', "malformed_json: a.csv: line 2"),
        ('[{"id": 1}, {"id": 2, "id": 3}]', "malformed_json: a.csv: record 2"),
        ('[{"id": 1}, null]', "malformed_json: a.csv: record 2"),
        ('[{"id": 1}, {"id": "secret"}]', "invalid_value: a.csv: record 2"),
        ('[{"id": 1}, {"x": 2}]', "columns_changed: a.csv: record 2"),
        ('[{"id": 1e999999999}]', "invalid_value"),
        ('[{"id": 1e99999999999999999999}]', "malformed_json"),
        pytest.param('[{"id": ' + "9" * 5000 + "}]", "limit_exceeded", id="long number"),
        ('[{"id": 1, "name": "\\ud800"}]', "invalid_encoding"),
        ('[{"id": 1, "name": "\\ud800\\u0041"}]', "invalid_encoding"),
        (b'[\n{"id": 1, "name": "\xe9"}]', "invalid_encoding: a.csv: line 2"),
        pytest.param('[{"id": ' + "[" * 5000, "limit_exceeded", id="deep"),
        pytest.param('{"a": ' + "[" * 5000, "limit_exceeded", id="deep outside"),
    ],
)
def test_bad_json_is_refused_with_its_place(content, start):
    message = refusal(content, **JSON)
    assert message.startswith(start) and "secret" not in message


@pytest.mark.parametrize("kind", ["json", "ndjson"])
def test_a_dotted_source_is_a_path_unless_the_record_has_that_key(kind):
    records = [
        {"id": 1, "Card": {"last_4": "0042"}},
        {"id": 2, "card.last4": "key", "card": {"last4": "path", "brand": "x"}},
        {"id": 3, "card": None},
        {"id": 4, "card": {}},
    ]
    content = json.dumps(records) if kind == "json" else "\n".join(map(json.dumps, records))
    found, report = read(content, CARD, format=kind)
    assert found == [(1, "0042"), (2, "key"), (3, None), (4, None)]
    assert "'card.brand'" in report.warnings[0].message


def test_a_path_through_an_array_needs_an_index():
    content = '{"id": 1, "card": [{"last4": "1"}, {"last4": "2"}]}\n'
    assert "through an array" in refusal(content, CARD, format="ndjson")
    declared = columns(card="json", **{"card.1.last4": "string"})
    assert rows(content, declared, format="ndjson") == [('[{"last4": "1"}, {"last4": "2"}]', "2")]


def test_a_renamed_step_of_a_path_is_refused_and_a_sibling_is_not():
    declared = columns(id="integer", **{"Parties.Cdtr.Name": "string"})
    sibling, moved = "<Dbtr><Name>a</Name></Dbtr>", "<Cdtr><Pty><Name>a</Name></Pty></Cdtr>"
    assert rows(f"<r><id>1</id><Parties>{sibling}</Parties></r>", declared, **XML) == [(1, None)]
    assert refusal(f"<r><id>1</id><Parties>{moved}</Parties></r>", declared, **XML).startswith(
        "columns_changed"
    )


def test_xml_elements_attributes_and_paths_in_any_namespace():
    content = """
    <?xml version="1.0"?><!DOCTYPE d SYSTEM "missing.dtd">
    <d xmlns="urn:a" xmlns:n="urn:b" xmlns:xsi="urn:c"><head><id>9</id></head>
      <n:r n:id="1"><Amt Ccy="EUR">1.50</Amt><D><n:Ref>
         a &amp; <![CDATA[<b>]]>
      </n:Ref></D></n:r>
      <more><r id="2"><Amt xsi:nil="true"/><D/></r></more>
    </d>"""
    types = {"@id": "integer", "Amt": "decimal(9,2)", "amt.@ccy": "string", "D.Ref": "string"}
    found, report = read(content, columns(**types), **XML)
    assert (found, report.warnings) == ([(1, Decimal("1.50"), "EUR", "a & <b>"), (2, None, None, None)], [])


def test_repeated_children_are_a_bad_row_or_a_json_array():
    content = "<d><r><id>1</id><name>a</name></r><r><id>2</id><name>b</name><name k='v'>c</name></r></d>"
    message = refusal(content, **XML)
    assert message.startswith("wrong_cell_count: a.csv: record 2") and "declare it as json" in message
    found = rows(content, columns(id="integer", name="json"), **XML)
    assert found == [(1, '["a"]'), (2, '["b", {"@k": "v", "#text": "c"}]')]
    assert "elements inside" in refusal("<r><id>1</id><name>a <b>c</b></name></r>", **XML)


def test_a_record_inside_a_record():
    content = "<d><r><id>1</id><r><id>2</id></r></r><r><id>3</id><r>text</r></r></d>"
    assert rows(content, columns(id="integer"), **XML) == [(1,), (2,), (3,)]
    assert rows(content, columns(id="integer"), format="xml", records="d.r") == [(1,), (3,)]


@pytest.mark.parametrize(
    "content",
    [
        '<!DOCTYPE d [<!ENTITY e "secret">]><r><id>1</id><name>&e;</name></r>',
        '<!DOCTYPE d [<!ENTITY e SYSTEM "secret.txt">]><r><id>1</id><name>&e;</name></r>',
        '<!DOCTYPE d SYSTEM "d.dtd"><r><id>1</id><name>&e;</name></r>',
        '<!DOCTYPE d SYSTEM "d.dtd"><r><id>1</id><name a="x&e;y"/></r>',
        "<d><r><id>1</id></r>",
        "<d><r><id>1</id><name>A & B</name></r></d>",
        "<r><id>1</id></r><r><id>2</id></r>",
    ],
)
def test_entities_and_broken_xml_are_refused(content):
    assert refusal(content, **XML).startswith("malformed_xml: a.csv: line 1")


def test_an_xml_file_without_the_element_names_those_it_has():
    content = "<d><Ntry><id>1</id></Ntry><Ntry/></d>"
    message = refusal(content, **XML)
    assert message.startswith("records_not_found") and "It has 'Ntry', 'd', 'id'" in message
    assert rows(content, accepted=True, **XML) == rows("<d/>", **XML) == []
    pipeline = Pipeline(dir=".", columns=ID_NAME, expect_rows={"min": 0}, **XML)
    stream = Reader(pipeline).open(source(content))
    assert (list(stream.batches()), stream.report.warnings[0].code) == ([], "records_not_found")
    with pytest.raises(ConfigError, match="records: needed"):
        reader(format="xml")


@pytest.mark.parametrize(
    ("declared", "saved"),
    [
        ("ISO-8859-1", "latin-1"),
        ("Shift_JIS", "shift_jis"),
        ("utf-16", "utf-16"),
        ("utf-16", "utf-8-sig"),
        ("utf-16", "utf-8"),
    ],
)
def test_xml_is_decoded_as_it_declares(declared, saved):
    content = f'<?xml version="1.0" encoding="{declared}"?><r><id>1</id><name>§</name></r>'
    assert rows(content.encode(saved), **XML) == [(1, "§")]


def document(kind, records):
    if kind["format"] == "json":
        return json.dumps(records)
    elements = ("".join(f"<{key}>{value}</{key}>" for key, value in record.items()) for record in records)
    return f"<d>{''.join(f'<r>{each}</r>' for each in elements)}</d>"


@pytest.mark.parametrize("kind", [JSON, XML])
class TestBothFormats:
    def test_a_blank_file(self, kind):
        assert read(" \n", **kind)[1].blank

    def test_compression_and_encodings(self, kind):
        text = document(kind, [{"id": 1, "name": "x"}]).replace("x", "é")
        assert rows(gzip.compress(text.encode("utf-16")), **kind) == [(1, "é")]
        assert rows(text.encode("cp1252"), encoding="cp1252", **kind) == [(1, "é")]

    def test_the_limit_is_on_a_record_and_not_on_a_line(self, kind):
        limits = {"line_bytes": 1000_000}
        assert (
            len(rows(document(kind, [{"id": 1, "name": "x" * 10_000}] * 200), limits=limits, **kind)) == 200
        )
        message = refusal(document(kind, [{"id": 1, "name": "x" * 2000_000}]), limits=limits, **kind)
        assert message.startswith("limit_exceeded: a.csv: record 1")

    def test_a_totals_record(self, kind, monkeypatch):
        monkeypatch.setattr(cells, "BLOCK_CELLS", 1)
        content = document(
            kind, [{"name": "a", "id": 5}, {"name": "b", "id": 7}, {"name": "Total", "id": 12}]
        )
        assert refusal(content, **kind).startswith("totals_row: a.csv: record 3")
        assert rows(content, skip_footer=1, **kind) == [(5, "a"), (7, "b")]

    def test_quarantined_rows_load_again_once_repaired(self, kind, tmp_path):
        keys = {"quarantine": {"enabled": True, "dir": str(tmp_path), "max_invalid_rows": 1}, **kind}
        found, report = read(document(kind, [{"id": 1}, {"id": "two", "name": "b"}]), **keys)
        with open(report.quarantine_path, "rb") as lines:
            repaired = b"".join(quarantined_rows(lines, "q", Limits()))
        again = rows(repaired.replace(b"two", b"2"), name="a.redrop.ndjson", **keys)
        assert (found, again) == ([(1, None)], [(2, "b")])

    @examples
    @given(data=st.data())
    def test_a_cut_file_never_loads(self, kind, data):
        text = document(kind, [{"id": number, "name": "a"} for number in range(3)])
        with pytest.raises(BadInput, match="malformed_"):
            rows(text[: data.draw(st.integers(1, len(text) - 1))], **kind)


texts = st.text(st.characters(min_codepoint=1, exclude_categories=["Cs"]) | st.sampled_from('\\u"😀d8'))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


@examples
@given(items=st.lists(st.tuples(texts, values), max_size=4), noise=values, block=st.integers(1, 40))
def test_a_json_document_gives_the_rows_of_its_ndjson(items, noise, block):
    records = [{"id": at, "a": {"b": text}, "j": value} for at, (text, value) in enumerate(items)]
    keys = {"declared": columns(id="integer", j="json", **{"a.b": "string"}), "skip_footer": 0}
    expected = rows("".join(json.dumps(record) + "\n" for record in records), format="ndjson", **keys)
    assert [row[2] for row in expected] == [text for text, _ in items]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("filedge_dagster.readers.formats.payload.BLOCK_BYTES", block)
        content = json.dumps({"x": noise, "rows": records, "y": noise})
        assert rows(content, records="rows", **JSON, **keys) == expected


xml_texts = st.text(st.characters(min_codepoint=33, exclude_categories=["Cs", "Cn"]), min_size=1)


@examples
@given(st.lists(st.tuples(xml_texts, xml_texts, st.lists(xml_texts, max_size=3)), max_size=4))
def test_xml_values_come_back_unchanged(items):
    def element(text, attribute, tags):
        repeated = "".join(f"<t>{escape(tag)}</t>" for tag in tags)
        return f"<r>\n <a>{repeated}<b k={quoteattr(attribute)}>{escape(text)}</b></a>\n</r>"

    declared = columns(**{"a.b": "string", "a.b.@k": "string", "a.t": "json"})
    found = rows(f"<d>{''.join(element(*item) for item in items)}</d>", declared, skip_footer=0, **XML)
    assert [(text, attribute, json.loads(tags or "[]")) for text, attribute, tags in found] == items
