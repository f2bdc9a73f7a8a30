"""A destination that is down, full, broken or killed says so, and loses nothing."""

import os
import random
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

from filedge_dagster.config.connectors import DatabaseConnector
from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.destinations import probe
from tests.destinations.support import NOW, Destination, append, committing, hashed, marker
from tests.support.postgres import Postgres
from tests.support.tools import ROOT, free_port, wait_for

CHILD = """
import os, resource, signal, sys
from filedge_dagster.config.connectors import DatabaseConnector
from filedge_dagster.destinations import open_table
from filedge_dagster.core.errors import Unavailable
from tests.destinations.support import append, committing, marker

fault, size = sys.argv[2:]
if fault != "kill":
    # Past this size a write fails as on a full disk, or the process dies in the middle of it.
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN if fault == "full" else signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size), int(size)))
try:
    with open_table(DatabaseConnector.model_validate_json(sys.argv[1]), "items") as table:
        for name, count in (("committed", 1), ("lost", 130_000)):
            with committing(table) as staging:
                append(staging, {"id": [os.urandom(20).hex() for _ in range(count)]}, name)
                if fault == "kill" and name == "lost":
                    os.kill(os.getpid(), signal.SIGKILL)
                staging.commit([(None, marker(name))])
except Unavailable as error:
    print(error)
"""


def run_child(destination, fault, size=0):
    argv = [sys.executable, "-B", "-c", CHILD, destination.connector.model_dump_json(), fault, str(size)]
    return subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)


def assert_only_the_commit_is_left(destination):
    with destination.open() as table:
        assert (table.rows_by_hash(), list(table.markers())) == ({"committed": 1}, ["committed"])


def postgres_at(url):
    return Destination(DatabaseConnector(type="postgres", url=url))


def test_a_kill_keeps_the_commit_and_frees_the_lock(destination):
    assert run_child(destination, "kill").returncode == -signal.SIGKILL
    assert_only_the_commit_is_left(destination)


def test_a_death_while_the_file_is_created(file):
    assert run_child(file, "die", 5000).returncode == -signal.SIGXFSZ
    file.load({"id": [1]})
    assert file.sql("select id from items") == [(1,)]


def test_a_full_disk(file):
    done = run_child(file, "full", 1_500_000)
    assert done.stdout.startswith(f"destination_unavailable: {file.connector.path}: "), done.stderr
    assert_only_the_commit_is_left(file)


def test_the_log_of_a_deleted_file_is_not_replayed(file):
    run_child(file, "kill")
    os.remove(file.connector.path)
    with file.open() as table:
        assert (table.columns(), table.markers()) == (None, {})


def test_an_empty_file_is_a_new_database(file):
    Path(file.connector.path).touch()
    probe(file.connector)
    file.load({"id": [1]})
    assert file.sql("select id from items") == [(1,)]


@pytest.mark.parametrize("name", ["dest.db", "dest.csv"])
def test_a_corrupt_file_is_reported_and_left_alone(file, tmp_path, name):
    content = b"a,b\n" + random.Random(0).randbytes(20_000).hex().encode()
    (tmp_path / name).write_bytes(content)
    broken = Destination(DatabaseConnector(type=file.kind, path=str(tmp_path / name)))
    for use in (lambda: probe(broken.connector), lambda: broken.load({"id": [1]})):
        with pytest.raises(Unavailable, match=rf"{name}: .*not a (valid DuckDB )?database"):
            use()
    assert (tmp_path / name).read_bytes() == content


def test_a_path_that_cannot_be_a_file(file, tmp_path):
    (tmp_path / "plain").touch()
    for path, cause in ((tmp_path, "not a regular file"), (tmp_path / "plain/dest.db", "is not a folder")):
        broken = Destination(DatabaseConnector(type=file.kind, path=str(path)))
        with pytest.raises(Unavailable, match=cause):
            probe(broken.connector)
        with pytest.raises(Unavailable, match=cause):
            broken.load({"id": [1]})


@pytest.mark.parametrize("name", ["temp.db", 'it\'s a "b"?c=1#%20:é.db', "*.db"])
def test_any_file_name(file, tmp_path, name):
    odd = Destination(DatabaseConnector(type=file.kind, path=str(tmp_path / name)))
    odd.load({"id": [1]})
    with odd.open() as table:
        assert table.row_count() == 1
    assert {path.name for path in tmp_path.iterdir()} - {f"{name}.lock"} == {name}


def test_probe_creates_nothing(destination, tmp_path):
    probe(destination.connector)
    assert not list(tmp_path.iterdir())
    if destination.kind == "postgres":
        assert destination.sql("select * from pg_tables where schemaname = 'public'") == []


def test_duckdb_writes_in_utc_and_with_no_extension_loading(tmp_path):
    file = Destination(DatabaseConnector(type="duckdb", path=str(tmp_path / "dest.db")))
    file.load({"id": [1]})
    names = ("TimeZone", "autoload_known_extensions", "autoinstall_known_extensions")
    settings = ", ".join(f"current_setting('{name}')" for name in names)
    file.sql(f"create view seen as select concat_ws(' ', {settings}) as _source_file_hash")
    with file.open("seen") as table:
        assert table.rows_by_hash() == {"UTC false false": 1}


def test_duckdb_spills_beside_its_file(tmp_path):
    file = Destination(DatabaseConnector(type="duckdb", path=str(tmp_path / "dest.db")))
    file.sql("create view seen as select current_setting('temp_directory') as _source_file_hash")
    with file.open("seen") as table:
        assert table.rows_by_hash() == {str(tmp_path / "dest.db.tmp"): 1}


def test_a_server_that_is_down():
    down = postgres_at(f"postgresql://postgres:s3cret-word@127.0.0.1:{free_port()}/db").waiting(0.3)
    for use in (lambda: probe(down.connector), lambda: down.load({"id": [1]})):
        with pytest.raises(Unavailable, match=r"cannot connect to Postgres: .*Connection refused") as raised:
            use()
        assert "s3cret" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("password", ["s3cret%word", "a@s3cret", "a/s3cret", "12/s3cret"])
def test_a_malformed_url_is_not_echoed(postgres, password):
    with pytest.raises(ConfigError, match="Percent-encode") as raised:
        probe(DatabaseConnector(type="postgres", url=postgres.url().replace("s3cret-word", password)))
    assert "s3cret" not in "".join(traceback.format_exception(raised.value, limit=0))


def test_a_missing_database_or_permission(postgres, server):
    with pytest.raises(Unavailable, match='database "nowhere" does not exist'):
        postgres_at(postgres.url("nowhere")).load({"id": [1]})
    role = f"guest_{os.urandom(4).hex()}"
    server.sql(f"create role {role} login", "revoke create on schema public from public")
    guest = postgres_at(server.connector.url.replace("//postgres:", f"//{role}:"))
    with pytest.raises(Unavailable, match="no permission"):
        probe(guest.connector)
    with pytest.raises(Unavailable, match="permission denied for schema public"):
        guest.load({"id": [1]})


def test_a_restart_in_mid_load_and_a_server_that_is_starting(caplog):
    with Postgres() as postgres, ThreadPoolExecutor() as pool:
        server = postgres_at(postgres.url())

        def stream():
            yield hashed({"id": range(70_000)}, "lost")
            postgres.stop()
            yield hashed({"id": range(70_000)}, "lost")

        with server.open() as table:
            with committing(table) as staging:
                append(staging, {"id": [1]}, "committed")
                staging.commit([(None, marker("committed"))])
            with pytest.raises(Unavailable, match="the connection was lost"), committing(table) as staging:
                staging.stage(pa.schema({"id": pa.int64()}), stream(), NOW)

        # A standby that takes no queries turns clients away as a starting server does, until it is promoted.
        data = postgres.home / "data"
        (data / "standby.signal").touch()
        with (data / "postgresql.conf").open("a") as settings:
            settings.write("hot_standby = off\n")
        postgres.start()
        check = pool.submit(assert_only_the_commit_is_left, server)
        wait_for(lambda: "Waiting up to 60 s" in caplog.text, "the message")
        (data / "promote").touch()
        os.kill(int((data / "postmaster.pid").read_text().split()[0]), signal.SIGUSR1)
        check.result()


def test_the_servers_settings_do_not_matter(server):
    database = server.connector.url.rsplit("/", 1)[1]
    settings = {
        "timezone": "Asia/Kathmandu",
        "datestyle": "German",
        "standard_conforming_strings": "off",
        "client_encoding": "LATIN1",
        "synchronous_commit": "off",
        "default_transaction_isolation": "serializable",
    }
    server.sql(*[f"alter database {database} set {name} = '{value}'" for name, value in settings.items()])
    server.load({"id": ["表"]})
    server.sql("alter table items add check (current_setting('synchronous_commit') = 'on') not valid")
    with server.open() as table, committing(table) as staging:
        append(staging, {"id": ["表"]}, "a\\")
        staging.commit([(None, marker("a\\", event_time=NOW))])
        assert table.markers(["a\\"]) == {"a\\": marker("a\\", event_time=NOW)}
        assert table.rows_by_hash() == {"a": 1, "a\\": 1}
