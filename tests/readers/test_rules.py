"""The rules `min`, `max`, `allowed` and `pattern`."""

import json
import re
from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.readers import CodeColumn
from filedge_dagster.readers.types.rules import ColumnRules
from tests.readers.support import ID_NAME, read, reader, refusal, rows, rows_of, source


def declared(kind, **rules):
    return [ID_NAME[0], {"source": "v", "type": kind, "required": False, **rules}]


def quarantine(folder):
    return {"enabled": True, "dir": str(folder), "max_invalid_rows": 5}


@pytest.mark.parametrize(
    ("kind", "rules", "good", "bad"),
    [
        ("integer", {"min": 0}, "0", "-1"),
        ("decimal(8,2)", {"max": 0.3}, "0.30", "0.31"),
        ("decimal(8,2)", {"allowed": [1, "2.5"]}, "2.50", "2"),
        ("float", {"min": 0}, "0.1", "nan"),
        ("date", {"min": date(2026, 1, 1)}, "1 Jan 2026", "2025-12-31"),
        ("timestamp", {"max": "2026-01-01"}, "2026-01-01 00:00", "2026-01-01 00:01"),
        (
            "timestamp",
            {"min": "2026-01-01", "timezone": "Europe/Oslo"},
            "2025-12-31T23:00Z",
            "2025-12-31 23:30",
        ),
        ("boolean", {"allowed": [True]}, "yes", "no"),
        ("string", {"allowed": ["EUR"]}, "EUR", "eur"),
        ("string", {"pattern": "[A-Z]{3}|-"}, "EUR", "EURO"),
        ("string", {"pattern": r"(?!x)\w+"}, "Zoë", "xi"),
    ],
)
def test_a_rule_takes_its_bound_and_a_null_and_nothing_beyond(kind, rules, good, bad):
    assert len(rows(f"id,v\n1,{good}\n2,\n", declared(kind, **rules))) == 2
    message = refusal(f"id,v\n1,{good}\n2,{bad}\n", declared(kind, **rules))
    assert message.startswith("rule_violated: a.csv: line 3: column 'v': a value like")
    assert f"'{bad}'" not in message


@given(
    st.lists(st.text("aZ1 é٣\n\v{,2}:", max_size=4) | st.none()),
    st.sampled_from(
        [r"\w+", r"\W*", r"\d|a", r"\S+", r"[^\s]+", r"\s*", "a{,2}", "(?i)z.$", r"\D\Z", "(?m)^a$"]
    ),
)
def test_a_pattern_means_what_it_means_in_python(texts, pattern):
    rules = ColumnRules(Column(source="v", type="string", pattern=pattern), ReadSettings())
    broken = {row for row, text in enumerate(texts) if text is not None and not re.fullmatch(pattern, text)}
    assert rules.problems(pa.array(texts, pa.string())).keys() == broken


def test_a_broken_rule_quarantines_its_row_with_a_warning(tmp_path):
    text = "id;v\n1;25/03/2026\n2;03/04/2020\n"
    found, report = read(text, declared("date", min="2026-01-01"), quarantine=quarantine(tmp_path))
    entry = json.loads(Path(report.quarantine_path).read_text())
    assert (len(found), entry["row"]) == (1, {"id": "2", "v": "2020-04-03"})
    (warning,) = report.warnings
    assert warning.code == "rows_quarantined" and "1 of its 2 rows" in warning.message


def test_a_protected_value_is_checked_in_the_clear_and_never_shown(tmp_path, key):
    keys = {"quarantine": quarantine(tmp_path), "show_values": True}
    found, report = read("id,v\n1,1234\n2,secret\n", declared("string", pattern=r"\d+", hash=key), **keys)
    assert len(found) == 1
    assert "secret" not in Path(report.quarantine_path).read_text() + report.warnings[0].message


def test_an_encrypted_feeds_quarantine_holds_no_value(tmp_path, monkeypatch):
    monkeypatch.setenv("PHRASE", "open sesame")
    keys = {"quarantine": quarantine(tmp_path), "show_values": True, "pgp": {"passphrase": "env:PHRASE"}}
    _, report = read("id,v\n1,a\n987654,secret\n", declared("string", allowed=["a"]), **keys)
    text = Path(report.quarantine_path).read_text()
    assert json.loads(text)["line"] == 3 and "secret" not in text and "987654" not in text


def test_a_row_that_breaks_a_rule_is_not_mistaken_for_a_footer():
    assert refusal("id,v\n1,5\n2,-7\n", declared("integer", min=0), skip_footer=1).startswith(
        "missing_footer"
    )


def test_a_delete_need_not_keep_the_rules_of_what_it_removes():
    codes = CodeColumn("op", frozenset("ud"), frozenset("d"), frozenset({"id"}))
    delete, update = reader(declared("integer", min=1), codes).read_whole(
        [source(f"id,v,op\n1,0,{op}\n") for op in "du"]
    )
    assert len(rows_of(delete)) == 1 and update.code == "rule_violated"


@pytest.mark.parametrize(
    ("kind", "keys", "cause"),
    [
        ("string", {"min": "a"}, "min needs type"),
        ("integer", {"pattern": "1"}, "pattern needs type string"),
        ("integer", {"min": 0.5}, "not a value of type integer"),
        ("decimal(4,2)", {"max": 100}, "not a value of type"),
        ("integer", {"min": 2, "max": 1}, "min is larger"),
        ("string", {"allowed": ["SE", False]}, "in quotes"),
        ("string", {"null_values": [None]}, "in quotes"),
        ("date", {"min": 46023}, "2026-05-25"),
        ("decimal(4,2)", {"implied_decimals": 3}, "larger scale"),
        ("string", {"currency": "$"}, "currency needs type"),
    ],
)
def test_a_key_that_does_not_fit_the_type_is_the_configs_fault(kind, keys, cause):
    with pytest.raises(ValueError, match=cause):
        reader(declared(kind, **keys))
