import base64
import hashlib
import hmac
import json
import sqlite3
import subprocess
from datetime import date
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.core.limits import Limits
from filedge_dagster.readers import Reader
from filedge_dagster.readers.rows.quarantine import quarantined_rows
from tests.readers.support import (
    ID_NAME,
    columns,
    parquet_file,
    read,
    reader,
    refusal,
    rows,
    source,
    workbook,
)
from tests.support.tools import PEERS, program

KEY = bytes(range(32))
SECRET = "4111-secret"


@pytest.fixture
def quarantine(tmp_path):
    return {"enabled": True, "dir": str(tmp_path / "bad"), "max_invalid_rows": 5}


def entries(report):
    return [json.loads(line) for line in Path(report.quarantine_path).read_text().splitlines()]


def redropped(report):
    return b"".join(quarantined_rows(Path(report.quarantine_path).read_bytes().splitlines(), "q", Limits()))


def decrypted(stored):
    frame = base64.b64decode(stored)
    assert frame[0] == 1
    return AESGCM(KEY).decrypt(frame[1:13], frame[29:] + frame[13:29], None).decode()


def digest(text):
    return base64.b64encode(hmac.digest(KEY, text.encode(), "sha256")).decode()


def test_bad_rows_are_set_aside(quarantine, small_blocks):
    content = "id,name,note\n" + "1,a,\n" * 40 + "\nx,b,hi\n2,c,d,e\n,f,\n3,g,\n"
    found, report = read(content, quarantine=quarantine, name="sub/day.1.csv")
    assert (found[-1], report.rows, report.quarantined_rows) == ((3, "g"), 41, 3)
    short_hash = hashlib.sha256(content.encode()).hexdigest()[:12]
    assert [path.name for path in Path(quarantine["dir"]).iterdir()] == [
        f"day.1.{short_hash}.quarantine.ndjson"
    ]
    assert [(each["row_number"], each["line"], each["column"]) for each in entries(report)] == [
        (41, 43, "id"),
        (42, 44, None),
        (43, 45, "id"),
    ]
    assert entries(report)[0]["row"] == {"id": "x", "name": "b"}
    assert "not repaired" in refusal(redropped(report), quarantine=quarantine)


@pytest.mark.parametrize(
    ("threshold", "passes"),
    [
        ({"max_invalid_rows": 1}, True),
        ({"max_invalid_rows": 0}, False),
        ({"max_invalid_fraction": 0.25}, True),
        ({"max_invalid_fraction": 0.24}, False),
    ],
)
def test_thresholds(quarantine, tmp_path, threshold, passes):
    (result,) = reader(quarantine=quarantine | threshold).read_whole(
        [source("id,name\n1,a\nx,b\n2,c\n3,d\n")]
    )
    assert len(list(tmp_path.glob("bad/*"))) == passes
    if not passes:
        assert result.code == "too_many_bad_rows" and "line 3: column 'id'" in result.detail


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("id,day\n1,03/04/2026\n", "ambiguous_date"),
        ("id,day\n1,2026-01-01\n2", "wrong_cell_count"),
        ('id,day\nx,\n1,"\n', "bad_quoting"),
    ],
)
def test_a_fault_of_the_whole_file_is_not_quarantined(quarantine, tmp_path, content, code):
    assert refusal(content, columns(id="integer", day="date"), quarantine=quarantine).startswith(code)
    assert list(tmp_path.glob("bad/*")) == []


def test_a_dry_run_counts_and_writes_nothing(quarantine, tmp_path):
    settings = ReadSettings(format="csv", columns=ID_NAME, quarantine=quarantine)
    (reading,) = Reader(settings, dry_run=True).read_whole([source("id,name\nx,a\n")])
    assert (reading.report.quarantined_rows, list(tmp_path.iterdir())) == (1, [])


def test_an_unwritable_folder_is_not_the_files_fault(quarantine):
    Path(quarantine["dir"]).write_text("")
    with pytest.raises(Unavailable, match="quarantine_unwritable"):
        read("id,name\nx,a\n", quarantine=quarantine)


def test_repaired_rows_keep_the_customs_of_their_file(quarantine):
    declared = columns(id="integer", day="date", sum="float", data="json")
    content = "id;day;sum;data\n1;25/03/2026;0,5;1\noops;03/04/2026;1.234;[1]\n"
    _, report = read(content, declared, quarantine=quarantine)
    repaired = redropped(report).replace(b"oops", b"2")
    assert rows(repaired, declared, quarantine=quarantine) == [(2, date(2026, 4, 3), 1234, "[1]")]


@pytest.fixture
def protected(key):
    return [
        {"source": "id", "type": "integer", "start": 1, "width": 4},
        {"source": "card", "type": "string", "encrypt": key, "required": False, "start": 5, "width": 11},
        {"source": "card", "dest": "card_hash", "type": "string", "hash": key, "required": False},
    ]


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("csv", f"id,card,copy\noops,{SECRET},{SECRET}\n".encode("utf-16")),
        ("ndjson", f'{{"id": "oops", "CARD": "{SECRET}", "crad": "{SECRET}"}}'),
        ("parquet", parquet_file({"id": ["oops"], "card": [SECRET]})),
        ("excel", workbook(S=[["id", "card"], ["oops", SECRET]])),
        ("fixed_width", f"oops{SECRET}\n"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_protected_values_come_back_protected_once(quarantine, protected, kind, content):
    declared = protected[:2] if kind == "fixed_width" else protected
    _, report = read(content, declared, format=kind, quarantine=quarantine)
    assert SECRET not in Path(report.quarantine_path).read_text() + repr(report)
    ((number, card, *hashed),) = rows(
        redropped(report).replace(b'"oops"', b"2"), declared, format=kind, quarantine=quarantine
    )
    assert (number, decrypted(card)) == (2, SECRET)
    assert hashed == [digest(SECRET)] * (len(declared) - 2)


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("csv", f"id,card\n1,x,{SECRET}\n"),
        ("csv", f'id,card\n1,"{SECRET}\n'),
        ("csv", f"id,card\n1,{SECRET}\0\n"),
        ("csv", f"1,{SECRET}\n"),
        ("ndjson", f'{{"id": 1, "card": "{SECRET}'),
        ("ndjson", f'"{SECRET}"'),
    ],
)
def test_a_malformed_row_shows_no_protected_value(quarantine, protected, tmp_path, kind, content):
    assert SECRET not in refusal(content, protected, format=kind)
    (result,) = reader(protected, format=kind, quarantine=quarantine).read_whole([source(content)])
    assert SECRET not in repr(result) + "".join(path.read_text() for path in tmp_path.glob("bad/*"))


@pytest.mark.parametrize("token", ["withheld", "clear.0123", "é"])
def test_only_our_own_seal_bypasses_protection(protected, token):
    assert "was withheld" in refusal(f"id,card\n1,filedge-protected:{token}\n", protected)


def test_a_key_that_is_missing_or_short_is_a_config_error(monkeypatch, tmp_path):
    (tmp_path / "key").write_bytes(b"short\n")
    monkeypatch.setenv("NOT_BASE64", "?")
    for reference in (
        "env:NOT_SET_ANYWHERE",
        "env:NOT_BASE64",
        f"secrets:{tmp_path}/key",
        "secrets:/no/file",
    ):
        with pytest.raises(ConfigError, match="invalid_key"):
            reader([{"source": "a", "type": "string", "hash": {"key": reference}}])


def test_filedge_stores_the_same(key, tmp_path):
    kinds = ["string", "integer", "float", "boolean", "date", "timestamp"]
    hashed = {"hash": {"algorithm": "hmac-sha256", **key}}
    declared = [{"source": k, "dest": f"c_{k}", "type": k, "required": False, **hashed} for k in kinds]
    encrypted = {"encrypt": {"algorithm": "aes-256-gcm", **key}}
    declared.append({"source": "string", "dest": "secret", "type": "string", "required": False, **encrypted})
    content = (
        ",".join(kinds) + "\nÅsa,007,1.50,yes,20260102,2026-01-02T03:04:05+02:00\n,1,,,,2026-01-02 03:04\n"
    )
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text(content, encoding="utf-8")
    connector = {"type": "sqlite", "url": "sqlite:///out.db"}
    config = {"format": "csv", "dest_table": "t", "connector": connector, "columns": declared}
    (tmp_path / "p.yaml").write_text(yaml.safe_dump(config))
    run = ["run", "--dir", "in", "--config", "p.yaml", "--audit-db-url", "sqlite:///audit.db"]
    subprocess.run([program("filedge", PEERS), *run], cwd=tmp_path, check=True, capture_output=True)
    names = ", ".join(column["dest"] for column in declared)
    theirs = sqlite3.connect(tmp_path / "out.db").execute(f"select {names} from t order by _id").fetchall()
    ours = rows(content, declared)
    assert [row[:-1] for row in ours] == [row[:-1] for row in theirs]
    assert [decrypted(row[-1]) for row in ours] == [decrypted(row[-1]) for row in theirs] == ["Åsa", ""]
