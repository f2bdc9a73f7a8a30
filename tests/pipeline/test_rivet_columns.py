"""Columns that a Rivet entry leaves out or protects."""

import base64
import hmac
import json

import pyarrow as pa
import pytest

from filedge_dagster import load_project
from filedge_dagster.core.errors import ConfigError
from tests.pipeline.test_rivet import Shop
from tests.support.rivet import orders
from tests.support.zone import Zone

KEY = b"k" * 32
SECRET = {"key": "env:RIVET_KEY"}


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("RIVET_KEY", base64.b64encode(KEY).decode())
    return Shop(Zone(tmp_path, {"type": "sqlite", "path": "warehouse.sqlite"}))


def hashed(text):
    return base64.b64encode(hmac.digest(KEY, text.encode(), "sha256")).decode()


def stored_bytes(zone):
    return b"".join(path.read_bytes() for path in zone.root.glob("*.*") if path.is_file())


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_columns_are_left_out_hashed_and_encrypted_whatever_their_case(shop, format):
    rows = {"id": [1, 2], "SSN": ["ssn-1", "ssn-2"], "E_Mail": ["a@x.org", None], "card": ["card-1", ""]}
    shop.export.full(pa.table(rows), format=format)
    columns = [{"source": "email", "hash": SECRET}, {"source": "Card", "encrypt": SECRET}]
    shop.configure(exclude_columns=["ssn"], columns=columns)
    assert shop.run() == []
    assert shop.zone.sql("select E_Mail, length(card) from orders") == [(hashed("a@x.org"), 48), (None, 40)]
    assert not any(text in stored_bytes(shop.zone) for text in (b"ssn-1", b"a@x.org", b"card-1"))


def test_protected_rows_are_traced_compared_and_reloaded(shop):
    shop.export.full(pa.table({"id": [1], "e_mail": ["a@x.org"], "card_no": ["card-1"], "ssn": ["ssn-1"]}))
    assert shop.run() == []
    columns = [{"source": "email", "hash": SECRET}, {"source": "cardno", "encrypt": SECRET}]
    shop.configure(exclude_columns=["ssn"], columns=columns)
    assert shop.zone.call("reload", "shop", "--all", "--yes").exit_code == 0
    assert shop.zone.sql("select e_mail, ssn from orders") == [(hashed("a@x.org"), None)]
    assert shop.zone.call("reconcile", "--deep").exit_code == 0
    assert len(shop.zone.ask("trace", "shop", "--where", "e_mail=a@x.org")["rows"]) == 1


def test_changes_apply_by_a_hashed_key(shop):
    shop.configure(keys=["id"], exclude_columns=["note"], columns=[{"source": "id", "hash": SECRET}])
    shop.export.baseline(orders([1, 2]))
    shop.export.changes(("delete", "0/1", 1, None), ("insert", "0/2", 3, "private"))
    assert shop.run() == []
    assert {row[0] for row in shop.zone.sql("select id from orders")} == {hashed("2"), hashed("3")}
    assert b"private" not in stored_bytes(shop.zone)


def test_a_change_log_is_protected(shop):
    shop.configure(columns=[{"source": "note", "hash": SECRET}])
    shop.export.changes(("insert", "0/1", 1, "private"), ("delete", "0/2", 1, None))
    assert shop.run() == []
    assert shop.zone.sql("select note from orders order by __pos") == [(hashed("private"),), (None,)]


@pytest.mark.parametrize(
    "keys", [{"exclude_columns": ["ntoe"]}, {"columns": [{"source": "ntoe", "hash": SECRET}]}]
)
def test_a_misspelt_name_loads_nothing(shop, keys):
    shop.export.full(orders([1]))
    shop.configure(**keys)
    assert "Did you mean 'note'?" in shop.zone.run("shop").problems[0]
    assert shop.ids() == []
    shop.configure(exclude_columns=["note"])
    assert (shop.run(), shop.ids()) == ([], [1])


def test_a_dropped_column_is_no_fault_and_a_renamed_one_is(shop):
    shop.configure(exclude_columns=["note"])
    shop.export.incremental(orders([1]), high=1)
    shop.export.incremental(pa.table({"id": [2]}), low=1, high=2)
    shop.export.incremental(pa.table({"id": [3], "remark": ["private"]}), low=2, high=3)
    assert (shop.run(), shop.ids()) == (["missing_column"], [1, 2])


@pytest.mark.parametrize(("name", "is_shown"), [("id", False), ("note", True)])
def test_a_cursor_is_stored_only_if_its_column_is_not_concealed(shop, name, is_shown):
    shop.configure(columns=[{"source": name, "hash": SECRET}])
    shop.export.incremental(pa.table({"id": [770077007], "note": ["x"]}), high=770077007)
    last = shop.export.incremental(
        pa.table({"id": [880088008], "note": ["y"]}), low=770077007, high=880088008
    )
    assert shop.run() == []
    assert (b"770077007" in (shop.zone.root / "audit.db").read_bytes()) is is_shown
    checksums = {c["name"]: c["checksum"] for c in json.loads(last.read_text())["column_checksums"]}
    assert checksums[name].encode() not in stored_bytes(shop.zone)
    assert shop.is_sound()


def test_a_missing_key_is_not_blamed_on_a_run(shop, monkeypatch):
    shop.configure(columns=[{"source": "note", "hash": SECRET}])
    shop.export.full(orders([1]))
    with monkeypatch.context() as patch:
        patch.delenv("RIVET_KEY")
        assert shop.zone.run("shop").error.code == "invalid_key"
    assert (shop.run(), shop.ids()) == ([], [1])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"keys": ["id"], "exclude_columns": ["ID"]}, "cannot be compared"),
        ({"keys": ["id"], "columns": [{"source": "id", "encrypt": SECRET}]}, "cannot be compared"),
        ({"columns": [{"source": "a"}, {"source": "A"}]}, "listed 2 times"),
        ({"exclude_columns": ["__op"]}, "orders Rivet's changes"),
        ({"dest_table": "raw_{exprot}"}, "Did you mean {export}"),
        ({"exports": {"a": {}}}, "needs a dest_table with {export}"),
        ({"dest_table": "{export}", "exports": {"a": {"kyes": []}}}, "Did you mean 'keys'"),
        ({"dest_table": "{export}", "exports": {name: {"dest_table": "t"} for name in "ab"}}, "both write"),
    ],
)
def test_contradictory_keys_are_refused(shop, keys, cause):
    shop.configure(**keys)
    with pytest.raises(ConfigError, match=cause):
        load_project(shop.zone.file)
