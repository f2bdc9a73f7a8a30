"""`status` and `lineage` on a small audit and on a large one."""

import hashlib
import json
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from benchmarks import landings
from benchmarks.figures import Figure, within
from benchmarks.harness import Contender, Harness
from benchmarks.processes import COMMAND, Failed, Sample, run
from filedge_dagster.audit import tables

RECORDS = 1_000
FAILED = 5
SENT_TWICE = 20
_AUDIT = "var/audit.db"


def measure(harness: Harness) -> list[Figure]:
    """`status` and `lineage` on 1,000,000 audit records, and on 1,000"""
    copies = harness.scaled(1_000, least=2)
    recipes = (__file__, tables.__file__, *landings.RECIPES)
    small, known = harness.input(f"audit-{RECORDS}", _load, *recipes)
    large, _ = harness.input(f"audit-{RECORDS * copies}", partial(_multiply, small, copies), *recipes)
    figures = []
    expected: dict[str, Any]
    for command in ("status", "lineage"):
        contenders = []
        for project, times in ((large, copies), (small, 1)):
            if command == "status":
                words, expected = [], {"COMMITTED": (RECORDS - FAILED) * times, "FAILED": FAILED * times}
            else:
                words, expected = [known["path"]], {"content_hash": known["hash"], "state": "COMMITTED"}
            attempt = partial(_ask, project, [command, *words], expected)
            contenders.append(Contender(f"{command}, {RECORDS * times:,} records", attempt))
        on_large, on_small = harness.race(contenders).values()
        figures += within(f"`{command}` on the large audit against the small", on_large, on_small, 1.5)
    contenders = [
        Contender(f"status --prometheus, {RECORDS * times:,} records", partial(_scrape, project, times))
        for project, times in ((large, copies), (small, 1))
    ]
    on_large, on_small = harness.race(contenders).values()
    return [
        *figures,
        *within("`status --prometheus` on the large audit against the small", on_large, on_small, 1.5),
    ]


def _scrape(project: Path, copies: int, folder: Path) -> Sample:
    sample = run(
        [COMMAND, "status", "--prometheus", "--audit-db-url", f"sqlite:///{project / _AUDIT}"], folder
    )
    committed = [
        float(line.split()[-1]) for line in sample.output.splitlines() if 'state="COMMITTED"' in line
    ]
    if committed != [(RECORDS - FAILED) * copies]:
        raise Failed(f"counted {committed} committed deliveries")
    return sample


def _ask(project: Path, words: list[str], expected: dict[str, Any], folder: Path) -> Sample:
    sample = run([COMMAND, *words, "--json", "--audit-db-url", f"sqlite:///{project / _AUDIT}"], folder)
    answer = json.loads(sample.output)
    if (found := {key: answer.get(key) for key in expected}) != expected:
        raise Failed(f"answered {found}, not {expected}")
    return sample


def _load(home: Path) -> dict[str, str]:
    """A real run, in which a few files are cut short and a few were sent twice. Returns one sound file."""
    landing = landings.generate(home, "ndjson", RECORDS, 2)
    paths = landing.paths()
    for path in paths[-FAILED:]:
        path.write_bytes(path.read_bytes()[:-20])
    for path in paths[:SENT_TWICE]:
        for suffix in ("", ".manifest.json"):
            shutil.copy2(f"{path}{suffix}", path.with_name(f"resent-{path.name}{suffix}"))
    landing.write_project(home)
    run([COMMAND, "run"], home, exit_code=1)
    sound = paths[RECORDS // 2]
    return {"path": sound.name, "hash": hashlib.sha256(sound.read_bytes()).hexdigest()}


def _multiply(small: Path, copies: int, home: Path) -> None:
    """Repeat the real run's deliveries, sightings and history under new names and hashes."""
    shutil.copytree((small / _AUDIT).parent, (home / _AUDIT).parent)
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(home / _AUDIT)), poolclass=sa.NullPool)
    with engine.begin() as connection:
        sqlite: Any = connection.connection.driver_connection
        sqlite.create_function("sha256", 1, lambda text: hashlib.sha256(text.encode()).hexdigest())
        for pragma in ("journal_mode = off", "synchronous = off", "cache_size = -500000"):
            sqlite.execute(f"pragma {pragma}")
        for table in (tables.deliveries, tables.sightings, tables.history):
            for index in table.indexes:
                index.drop(connection)
            last = connection.scalar(sa.select(sa.func.max(table.c.id)))
            prefix = sa.bindparam("prefix", type_=sa.Text)
            values: dict[str, Any] = {column.name: column for column in table.c if column.name != "id"}
            values |= {name: prefix + table.c[name] for name in ("path", "filename") if name in values}
            hashes = (name for name in ("content_hash", "delivery_id") if name in values)
            values |= {name: sa.func.sha256(prefix + table.c[name]) for name in list(hashes)}
            repeat = table.insert().from_select(
                list(values), sa.select(*values.values()).where(table.c.id <= last)
            )
            for copy in range(1, copies):
                connection.execute(repeat, {"prefix": f"day{copy:04}-"})
            for index in table.indexes:
                index.create(connection)
        connection.execute(tables.totals.update().values(deliveries=tables.totals.c.deliveries * copies))
    with engine.connect() as connection:
        connection.exec_driver_sql("pragma journal_mode = wal")
