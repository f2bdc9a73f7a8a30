"""The bulk load into a private Postgres server."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from benchmarks import landings, loaders, rows
from benchmarks.figures import Figure, within
from benchmarks.harness import Contender, Harness
from benchmarks.processes import Sample, run
from tests.support.postgres import Postgres


def measure(harness: Harness) -> list[Figure]:
    """The bulk load into Postgres"""
    landing = landings.bulk(harness)

    def ours(folder: Path) -> Sample:
        with _checked_database(server, landing.sums, folder) as url:
            landing.write_project(folder, connector={"type": "postgres", "url": url})
            return loaders.run_command(landing, folder)

    def psql(folder: Path) -> Sample:
        types = {"varchar": "text", "double": "double precision"}
        columns = ", ".join(f"{name} {types.get(kind, kind)}" for name, kind in rows.SQL_TYPES.items())
        copies = [f"\\copy orders from '{path.name}' with (format csv, header)" for path in landing.paths()]
        (folder / "load.sql").write_text("\n".join([f"create table orders ({columns});", *copies]))
        options = [
            "--no-psqlrc",
            "--single-transaction",
            "--set=ON_ERROR_STOP=1",
            f"--file={folder}/load.sql",
        ]
        with _checked_database(server, landing.sums, folder) as url:
            return run([server.bin / "psql", *options, url], landing.folder, {"PGCLIENTENCODING": "UTF8"})

    with Postgres() as server:
        times = harness.race([Contender(loaders.OURS, ours), Contender("psql", psql, peer=True)])
    return within("Time against `psql \\copy`", times[loaders.OURS], times.get("psql"), 1.5)


@contextmanager
def _checked_database(server: Postgres, expected: rows.Sums, folder: Path) -> Iterator[str]:
    """The URL of an empty database. On leaving, its rows are checked and it is dropped."""
    url, dump = server.new_database(), folder / "dump.csv"
    _administer(server, "checkpoint")
    yield url
    values = (f"{name}::timestamp" if kind == "timestamp" else name for name, kind in rows.SQL_TYPES.items())
    export = f"\\copy (select {', '.join(values)} from orders) to '{dump.name}' with (format csv)"
    settings = {"PGTZ": "UTC", "PGCLIENTENCODING": "UTF8"}
    run([server.bin / "psql", "--no-psqlrc", "--command", export, url], folder, settings)
    quoted = str(dump).replace("'", "''")
    options = "auto_detect = false, header = false, allow_quoted_nulls = false"
    rows.check(expected, f"read_csv('{quoted}', columns = {rows.SQL_TYPES}, {options})")
    _administer(server, f"drop database {url.rpartition('/')[2]} with (force)")


def _administer(server: Postgres, statement: str) -> None:
    with psycopg.connect(server.url(), autocommit=True) as connection:
        connection.execute(statement)
