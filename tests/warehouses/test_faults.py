"""Outages, lost answers and interrupted DDL in Snowflake and BigQuery."""

import json
import logging
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput, ConfigError, Unavailable
from filedge_dagster.destinations import probe
from filedge_dagster.destinations.bigquery.client import BigQueryClient
from filedge_dagster.destinations.contract import MarkerConflict
from filedge_dagster.destinations.snowflake.client import SnowflakeClient
from filedge_dagster.destinations.warehouse import replacement
from filedge_dagster.destinations.warehouse.client import Statement, TransactionAborted
from filedge_dagster.destinations.warehouse.tables import TableSet
from tests.destinations.support import append, committing
from tests.support.warehouses import PASSWORD
from tests.support.zone import Zone, rows_csv

WIDER = pa.schema({"id": pa.decimal128(21, 2)})


class Killed(BaseException):
    """Ends a load at once, with no retry."""


def client_class(warehouse):
    return warehouse.pick(snowflake=SnowflakeClient, bigquery=BigQueryClient)


def before_call(monkeypatch, owner, name, is_due, action):
    """Runs `action` before each call for whose first argument `is_due` holds."""
    real = getattr(owner, name)

    def wrapper(self, first, *arguments, **keywords):
        if is_due(first):
            action()
        return real(self, first, *arguments, **keywords)

    monkeypatch.setattr(owner, name, wrapper)


def raising(error):
    def action():
        raise error

    return action


def nth(number, word=""):
    calls = count(1)
    return lambda argument: word in str(argument) and next(calls) == number


def column_names(warehouse):
    client = client_class(warehouse)(warehouse.connector)
    try:
        return sorted(column.name for column in client.describe("items"))
    finally:
        client.close()


@pytest.mark.parametrize(
    "method, word, number",
    [("transact", "", 2), ("execute", "RENAME", 1), ("execute", "RENAME", 2)],
    ids=["before the commit", "after it", "between the renames"],
)
def test_a_change_of_type_that_is_cut_short_loses_nothing(warehouse, monkeypatch, method, word, number):
    warehouse.load({"id": [1]})
    with monkeypatch.context() as patch, warehouse.open() as table, pytest.raises(Killed):
        before_call(patch, client_class(warehouse), method, nth(number, word), raising(Killed()))
        table.evolve(WIDER)
    with warehouse.open() as table:
        table.evolve(WIDER)
        with committing(table) as load:
            append(load, pa.table([[Decimal("2.5")]], WIDER), "b")
    assert warehouse.rows("id") == [(1,), (Decimal("2.5"),)]
    assert column_names(warehouse) == ["_ingested_at", "_source_file_hash", "id"]


def test_a_slow_run_that_repeats_a_rename_undoes_it(warehouse, monkeypatch):
    warehouse.load({"id": [1]})
    client = client_class(warehouse)(warehouse.connector)
    # Just before its first rename, another run completes the whole replacement.
    before_call(monkeypatch, type(client), "execute", nth(1, "RENAME"), TableSet(client, "items").refresh)
    with warehouse.open() as table:
        table.evolve(WIDER)
    client.close()
    assert warehouse.rows("id") == [(1,)]
    assert not any(map(replacement.is_passing, column_names(warehouse)))


def test_an_outdated_load_alters_nothing(warehouse):
    warehouse.load({"id": [1], "v": pa.nulls(1)})
    with warehouse.open() as table, table.begin() as late:
        append(late, {"id": [3], "v": [3], "more": [3]}, "c")
        warehouse.load({"id": [2], "v": ["kept"]}, "b")
        with pytest.raises(MarkerConflict):
            late.commit()
    assert warehouse.rows("id", "v") == [(1, None), (2, "kept")]
    assert column_names(warehouse) == ["_ingested_at", "_source_file_hash", "id", "v"]


def test_the_columns_of_a_load_that_never_landed_bind_no_later_file(warehouse, monkeypatch):
    before_call(monkeypatch, client_class(warehouse), "transact", nth(2), raising(Killed()))
    with pytest.raises(Killed):
        warehouse.load({"id": ["x"], "v": pa.nulls(1)})
    warehouse.load({"id": [1], "v": [1.5]}, "b")
    assert warehouse.rows("id", "v") == [(1, 1.5)]


def test_bigquery_tries_an_aborted_transaction_again(bigquery, monkeypatch):
    aborted = TransactionAborted("destination_unavailable", "aborted due to concurrent update")
    before_call(monkeypatch, BigQueryClient, "transact", nth(2), raising(aborted))
    bigquery.load({"id": [1]})
    assert bigquery.rows("id") == [(1,)]


def test_bigquery_finds_a_job_whose_answer_was_lost(bigquery, monkeypatch):
    bigquery.load({"id": [1]})
    real = type(bigquery.api).query

    def query(*arguments, **keywords):
        real(*arguments, **keywords)
        raise ConnectionResetError

    with monkeypatch.context() as patch:
        patch.setattr(type(bigquery.api), "query", query)
        bigquery.load({"id": [2]}, "b")
    assert bigquery.rows("id") == [(1,), (2,)]


def test_snowflake_finds_a_commit_whose_answer_was_lost(snowflake, monkeypatch):
    snowflake.load({"id": [1]})
    real = SnowflakeClient._run

    def run(client, statement):
        cursor = real(client, statement)
        if statement == Statement("COMMIT"):
            raise ConnectionResetError
        return cursor

    monkeypatch.setattr(SnowflakeClient, "_run", run)
    snowflake.load({"id": [2]}, "b")
    assert snowflake.rows("id") == [(1,), (2,)]


def test_snowflake_leaves_a_session_in_which_a_statement_got_no_answer(snowflake, monkeypatch):
    snowflake.load({"id": [1]})
    before_call(monkeypatch, SnowflakeClient, "_run", nth(1, "UPDATE"), raising(ConnectionResetError()))
    with pytest.raises(Unavailable):
        snowflake.load({"id": [2]}, "b")
    assert "BEGIN" in [session[-1] for session in snowflake.sent]
    assert snowflake.rows("id") == [(1,)]


def test_snowflakes_words_for_a_refused_value_are_not_passed_on(snowflake, monkeypatch):
    from snowflake.connector import ProgrammingError

    snowflake.load({"id": [1]})
    refusal = ProgrammingError("String 'private' is too long", errno=100078, sqlstate="22000")
    before_call(monkeypatch, SnowflakeClient, "_run", nth(1, "INSERT"), raising(refusal))
    with pytest.raises(BadInput, match="value_rejected") as raised:
        snowflake.load({"id": [2]}, "b")
    assert "private" not in str(raised.value)
    snowflake.load({"id": [3]}, "c")
    assert snowflake.rows("id") == [(1,), (3,)]


@pytest.fixture
def failing_port(request):
    """A server that answers everything with one status, and quotes the password."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            message = f"refused {PASSWORD if self.command == 'POST' else ''}"
            body = json.dumps({"success": False, "data": {}, "code": "390100", "message": message}).encode()
            self.send_response(request.param)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize("failing_port", [401, 429, 503], indirect=True)
def test_an_expired_credential_throttling_or_an_outage_blames_no_file(
    warehouse, failing_port, tmp_path, caplog
):
    caplog.set_level(logging.INFO)
    address = warehouse.pick(
        snowflake={"port": failing_port}, bigquery={"endpoint": f"http://127.0.0.1:{failing_port}"}
    )
    feed = Zone(tmp_path, warehouse.settings | address | {"lock_timeout_seconds": 0})
    feed.drop("a.csv", rows_csv(1))
    result = feed.run()
    assert (result.failed, result.error.code) == (0, "destination_unavailable")
    assert PASSWORD not in str(result.error) + caplog.text
    feed.set(connector=warehouse.settings)
    assert (feed.run().committed, feed.ask("lineage", "a.csv")["attempt_count"]) == (1, 0)


@pytest.mark.parametrize("failing_port", [200], indirect=True)
def test_a_refused_login_does_not_show_the_password(snowflake, failing_port):
    with pytest.raises(Unavailable, match=r"refused \*\*\*"):
        probe(snowflake.connector.model_copy(update={"port": failing_port}))


def test_snowflake_prefers_a_key_pair_and_needs_some_credential(snowflake, monkeypatch, tmp_path):
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric import rsa

    key, encryption = rsa.generate_private_key(65537, 2048), formats.BestAvailableEncryption(b"right-words")
    (tmp_path / "key.p8").write_bytes(
        key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, encryption)
    )
    monkeypatch.setenv("SNOWFLAKE_PRIVATE_KEY_PATH", str(tmp_path / "key.p8"))
    monkeypatch.setenv("SNOWFLAKE_PRIVATE_KEY_PASSPHRASE", "right-words")
    probe(snowflake.connector)
    monkeypatch.setenv("SNOWFLAKE_PRIVATE_KEY_PASSPHRASE", "wrong-words")
    with pytest.raises(Unavailable) as raised:
        probe(snowflake.connector)
    assert "wrong-words" not in str(raised.value)
    for name in ("SNOWFLAKE_PRIVATE_KEY_PATH", "SNOWFLAKE_PASSWORD"):
        monkeypatch.delenv(name)
    with pytest.raises(ConfigError, match="SNOWFLAKE_PASSWORD"):
        probe(snowflake.connector)


def test_bigquery_asks_for_credentials_only_over_https(bigquery, monkeypatch):
    def no_credentials(*arguments, **keywords):
        raise RuntimeError("no default credentials")

    monkeypatch.setattr("google.auth.default", no_credentials)
    probe(bigquery.connector)
    secure = bigquery.connector.endpoint.replace("http:", "https:")
    with pytest.raises(Unavailable, match="no default credentials"):
        probe(bigquery.connector.model_copy(update={"endpoint": secure}))
    with pytest.raises(Unavailable, match="absent"):
        probe(bigquery.connector.model_copy(update={"dataset": "absent"}))
    assert bigquery.tables() == []
