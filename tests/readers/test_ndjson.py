import json
from decimal import Decimal

import pytest

from filedge_dagster.readers.formats.ndjson import parser as ndjson
from tests.readers.support import columns, read, reader, refusal, rows, source


def test_uneven_lines():
    content = '\ufeff{"id": 1}\r\n \r\n{"Name": 7.10, "ID": "2"}\r\n{"id": 3.0, "name": ""} '
    assert rows(content, format="ndjson") == [(1, None), (2, "7.10"), (3, "")]


def test_nested_values_are_stored_as_json_with_every_digit():
    content = '{"id": 1, "name": {"é": [1.10, true, null]}, "data": "text"}\n'
    found = rows(content, columns(id="integer", name="string", data="json"), format="ndjson")
    assert found == [(1, '{"é": [1.10, true, null]}', '"text"')]


def test_json_numbers_keep_their_point_under_a_decimal_comma():
    content = '{"id": 1, "v": 1.234}\n{"id": 2, "v": "1.234"}\n'
    found = rows(content, columns(id="integer", v="float"), format="ndjson", decimal_mark=",")
    assert found == [(1, 1.234), (2, 1234)]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ('{"id": 2, "id": 3}', "malformed_json"),
        ('{"id": 2}{"id": 3}', "malformed_json"),
        ('{"id": 2}{"id":\n3}', "malformed_json"),
        ('{"id": 2', "malformed_json"),
        ("null", "malformed_json"),
        ('[{"id": 2}]', "malformed_json"),
        ('{"ID": 2, "Id": 3}', "malformed_json"),
        ('{"id": 3.99}', "invalid_value"),
        ('{"id": true}', "invalid_value"),
        ('{"id": 9223372036854775808}', "invalid_value"),
        ('{"id": 2, "f": 9007199254740993}', "invalid_value"),
        ('{"id": 2, "f": 0.12345678901234567891}', "invalid_value"),
        ('{"id": 2, "f": 1e-999}', "invalid_value"),
        ('{"id": 2, "d": 1.005}', "invalid_value"),
        ('{"id": 2, "d": 1000}', "invalid_value"),
        ('{"id": 2, "name": "a\\u0000"}', "invalid_value"),
        ('{"id": 2, "name": "\\udc00"}', "invalid_encoding"),
        ('{"name": "a"}', "missing_value"),
    ],
)
def test_a_bad_line_is_refused(line, code):
    declared = columns(id="integer", name="string", f="float", d="decimal(5,2)")
    content = f'{{"id": 1, "name": "a", "f": 1.5, "d": 1.5}}\n{line}\n'
    assert refusal(content, declared, format="ndjson").startswith(f"{code}: a.csv: line 2:")


def test_a_file_with_none_of_the_columns_is_refused():
    message = refusal('{"x": 1}\n', columns(a="string"), format="ndjson", on_new_column="ignore")
    assert message.startswith("no_declared_columns")


def test_an_undeclared_key_is_noticed_on_the_last_line(small_blocks):
    found, report = read('{"id": 1}\n' * 100 + '{"id": 2, "late": null}\n', format="ndjson")
    assert len(found) == 101
    assert [(each.code, each.message) for each in report.warnings] == [
        ("undeclared_columns", "not loaded: 'late'")
    ]


def test_a_clean_file_is_parsed_by_arrow_alone(monkeypatch):
    monkeypatch.delattr(ndjson.NdjsonParser, "by_python")
    line = '{"id": 1, "f": 0.30000000000000004, "d": 1.10, "name": "", "more": {"tags": ["a"]}}\r\n'
    declared = columns(id="integer", name="string", f="float", d="decimal(5,2)", rare="integer")
    found = rows(line * 500 + '{"id": 2, "rare": 5}\n\n', declared, format="ndjson")
    assert found[0] == (1, "", 0.30000000000000004, Decimal("1.10"), None)
    assert found[-1] == (2, None, None, None, 5)


def test_a_key_in_two_spellings_is_one_declared_column():
    found, report = read('{"ID": 1}\n{"id": 2}\n', format="ndjson")
    assert (found, report.warnings) == ([(1, None), (2, None)], [])


CONTACT = columns(id="integer", email="string", address2="string")


def lines(*records):
    return "".join(json.dumps({"id": number, **record}) + "\n" for number, record in enumerate(records))


@pytest.mark.parametrize("new", ["email_address", "contactEmail", "emails", "emaill"])
def test_a_renamed_optional_key_is_refused_until_it_has_an_alias(new, small_blocks):
    content = lines(*[{new: "a@b"}] * 20, {new: None})
    message = refusal(content, CONTACT, format="ndjson")
    assert message.startswith("columns_changed") and all(w in message for w in ("'email'", new, "aliases"))
    aliased = [CONTACT[0], {**CONTACT[1], "aliases": [new]}]
    assert rows(content, aliased, format="ndjson")[0] == (0, "a@b")
    for way_out in ({"on_new_column": "ignore"}, {"accepted": True}):
        assert len(rows(content, CONTACT, format="ndjson", **way_out)) == 21


@pytest.mark.parametrize(
    "records",
    [
        [{"trace": "t"}] * 20,
        [{"email_verified": False}] * 20,
        [{"address1": "x"}] * 20,
        [*[{"email_address": "a@b"}] * 20, {}],
        [*[{"email_address": "a@b"}] * 20, {"email_address": "a@b", "EMAIL": None}],
    ],
    ids=["unrelated key", "flag", "numbered key", "not in every record", "declared key comes late"],
)
def test_a_sparse_key_beside_an_undeclared_one_loads(records, small_blocks):
    assert len(rows(lines(*records), CONTACT, format="ndjson")) == len(records)


def test_a_renamed_key_is_noticed_among_small_files():
    both, renamed = lines({"email": "a", "email_address": "a"}), lines({"email_address": "a"})
    results = reader(CONTACT, format="ndjson").read_whole([source(both), source(renamed), source(both)])
    assert [getattr(result, "code", None) for result in results] == [None, "columns_changed", None]
