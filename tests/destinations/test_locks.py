"""Runs take turns, or share a Postgres table."""

import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations import probe, wait_once
from filedge_dagster.destinations.contract import MarkerConflict
from tests.destinations.support import append, committing, load_while_another_waits, marker
from tests.support.tools import wait_for

HOLD = {
    "duckdb": "import duckdb, sys; held = duckdb.connect(sys.argv[1], read_only=True)",
    "sqlite": "import sqlite3, sys; held = sqlite3.connect(sys.argv[1]); held.execute('begin exclusive')",
}


@contextmanager
def held_by_another_program(file):
    code = f"{HOLD[file.kind]}; print(flush=True); sys.stdin.read()"
    argv = [sys.executable, "-c", code, file.connector.path]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield


def together(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def test_threads_take_turns(destination, caplog):
    load_while_another_waits(destination, caplog)
    assert destination.sql("select id from items order by id") == [(1,), (2,)]


def test_another_program_is_waited_for(file, caplog):
    file.load({"id": [1]})
    with ThreadPoolExecutor() as pool:
        with held_by_another_program(file):
            load = pool.submit(file.load, {"id": [2]}, "b")
            wait_for(lambda: "Waiting up to 60 s: another program holds" in caplog.text, "the message")
        load.result()
    assert file.sql("select count(*) from items") == [(2,)]


def test_but_not_for_ever(file):
    file.load({"id": [1]})
    with held_by_another_program(file):
        probe(file.connector)
        with pytest.raises(Unavailable, match=r"destination_locked: .*dest\.db.*Gave up after 0\.2 s"):
            file.waiting(0.2).load({"id": [2]})


def test_a_command_waits_once_and_the_next_waits_afresh(file, caplog):
    file.load({"id": [1]})
    with wait_once():
        with held_by_another_program(file):
            for name in ("a", "b", "c"):
                with pytest.raises(Unavailable, match="destination_locked"):
                    file.waiting(0.1).load({"id": [2]}, name=name)
        file.load({"id": [2]})
    assert caplog.text.count("Waiting up to") == 1
    with wait_once(), held_by_another_program(file), pytest.raises(Unavailable):
        file.waiting(0.1).load({"id": [3]})
    assert caplog.text.count("Waiting up to") == 2


def test_a_connection_in_this_process_counts_as_another_program(file):
    file.load({"id": [1]})
    with closing(file.connect()) as connection:
        connection.execute("begin")
        connection.execute("select * from items").fetchall()
        with pytest.raises(Unavailable, match="destination_locked"):
            file.waiting(0).load({"id": [2]})


def test_a_postgres_table_that_another_program_has_locked(server):
    server.load({"id": [1]})
    with server.connect() as connection, connection.transaction():
        connection.execute("lock table items")
        with pytest.raises(Unavailable, match="destination_locked"):
            server.waiting(0.1).load({"id": [2]})


def test_shared_runs_write_at_the_same_time_and_keep_a_sole_run_out(server, caplog):
    caplog.set_level(logging.INFO)
    server.load({"id": [0]})
    with ThreadPoolExecutor() as pool:
        with server.open(shared=True) as one, server.open(shared=True) as two:
            sole = pool.submit(server.load, {"id": [3]}, "d")
            wait_for(lambda: "Waiting for another run" in caplog.text, "the sole run to wait")
            with one.begin() as first, two.begin() as second:
                append(first, {"id": [1]}, "b")
                append(second, {"id": [1]}, "c")
                first.commit([(None, marker("b"))])
                second.commit([(None, marker("c"))])
            assert one.rows_by_hash() == {"a": 1, "b": 1, "c": 1}
        sole.result()


@pytest.mark.parametrize("name", ["same", "other"])
def test_first_runs_race_to_create_everything(server, name):
    start = threading.Barrier(4)

    def run(number):
        with server.open("sales.items" if name == "same" else f"sales.t{number}", shared=True) as table:
            start.wait(30)
            with committing(table) as staging:
                append(staging, {"id": [number]}, str(number))
                staging.commit([(None, marker(str(number)))])
            return table.rows_by_hash()[str(number)]

    assert together(*[lambda number=number: run(number) for number in range(4)]) == [1] * 4


@pytest.mark.parametrize("seen", [None, marker("x")], ids=["new", "changed"])
def test_of_two_runs_that_load_one_delivery_one_wins(server, seen):
    with server.open() as table, committing(table) as staging:
        append(staging, {"id": [0]})
        staging.commit([(None, seen)] if seen else [])
    appended = threading.Barrier(2)

    def run():
        try:
            with server.open(shared=True) as table, committing(table) as staging:
                append(staging, {"id": [1]}, "x")
                appended.wait(30)
                staging.commit([(seen, marker("x", 2))])
        except MarkerConflict:
            return "lost"
        return "won"

    assert sorted(together(run, run)) == ["lost", "won"]
    assert server.sql("select count(*) from items where id = 1") == [(1,)]


def test_runs_that_both_add_a_column_in_mid_transaction_do_not_deadlock(server):
    server.load({"id": [0]})
    appended = threading.Barrier(2)

    def run():
        try:
            with server.open(shared=True) as table, committing(table) as staging:
                append(staging, {"id": [1]})
                appended.wait(30)
                append(staging, {"id": [2], "extra": [2]})
        except MarkerConflict as conflict:
            return conflict.detail
        return "added"

    assert sorted(together(run, run)) == ["added", "another run is changing the table's columns. Try again"]
