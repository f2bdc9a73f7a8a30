"""What a long history of Precept and corpus manifests adds to a small job. Each is a whole process."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import partial
from itertools import count
from json import dumps, loads
from pathlib import Path
from typing import Any

from benchmarks import rows
from benchmarks.figures import Figure, within
from benchmarks.harness import Contender, Harness
from benchmarks.landings import DEFINITIONS
from benchmarks.loaders import WAREHOUSE
from benchmarks.processes import COMMAND, DAGSTER, PROGRAMS, PYTHON, Argv, Failed, Sample, run
from tests.support import corpus, precept

_IDLE: Argv = [COMMAND, "run"]
_LOAD: Argv = [PYTHON, PROGRAMS / "count_assets.py"]
_MATERIALIZE: Argv = [DAGSTER, "asset", "materialize", "--select", "*", "-f", "definitions.py"]


def corpus_versions(harness: Harness) -> list[Figure]:
    """An idle run, and loading definitions, with 100 corpus versions of 20,000 documents, and with 10"""
    return _idle_and_load(
        harness, "corpora", _corpus_writer(harness), harness.scaled(100, least=2), harness.scaled(10)
    )


def beside_corpus(harness: Harness) -> list[Figure]:
    """A Dagster run of a one-row pipeline in a project with those 100 versions, and in one without"""
    land = _corpus_writer(harness)
    with harness.folder() as first, harness.folder() as second:
        for number in range(harness.scaled(100, least=2)):
            land(first / "manifests", number)
        columns = [{"source": "id", "type": "integer"}]
        pipeline = {"dir": "landing", "format": "csv", "dest_table": "orders", "columns": columns}
        contenders = []
        for name, home, section in (("Beside the corpus", first, "corpora"), ("Alone", second, None)):
            (home / "landing").mkdir()
            _write_project(home, section, pipelines={"orders": pipeline | {"settle_seconds": 0}})
            _time(_MATERIALIZE, home, home)
            contenders.append(Contender(name, partial(_time_one_row, home, count(1))))
        return within("Time against a project without it", *harness.race(contenders).values(), 1.2)


def large_corpus(harness: Harness) -> list[Figure]:
    """The first run on a corpus of a million documents, with default limits, and on one of 100,000"""

    def contender(documents: int, folder: Path) -> Contender:
        corpus.write(folder, [corpus.row(f"{number}.pdf") for number in range(documents)])

        def attempt(home: Path) -> Sample:
            (home / "manifests").symlink_to(folder)
            _write_project(home, "corpora")
            return run(_IDLE, home)

        return Contender(f"{documents:,} documents", attempt)

    tenth = harness.scaled(100_000)
    with harness.folder() as first, harness.folder() as second:
        large, small = harness.race([contender(tenth * 10, first), contender(tenth, second)]).values()
    return within(f"{large.name} against {small.name}", large, small, 11)


def precept_rejects(harness: Harness) -> list[Figure]:
    """An idle run, and loading definitions, with 300 Precept runs of 10,000 rejects each, and with 30"""

    def land(folder: Path, number: int) -> None:
        precept.write_with_rejects(folder, _manifest(number), harness.scaled(10_000))

    return _idle_and_load(harness, "precept", land, harness.scaled(300, least=2), harness.scaled(30))


def precept_runs(harness: Harness) -> list[Figure]:
    """A Dagster run for one new Precept manifest after 3,000, and after 300"""
    return _one_more_run(harness, "runs", [(harness.scaled(3_000, least=2), 1), (harness.scaled(300), 1)], 2)


def precept_writes(harness: Harness) -> list[Figure]:
    """A Dagster run for a Precept workflow of 1,000 writes, and of 100"""
    return _one_more_run(
        harness, "writes", [(1, harness.scaled(1_000, least=2)), (1, harness.scaled(100))], 10
    )


def _idle_and_load(
    harness: Harness, section: str, land: Callable[[Path, int], None], long: int, short: int
) -> list[Figure]:
    with harness.folder() as first, harness.folder() as second:
        homes = {long: first, short: second}
        for length, home in homes.items():
            for number in range(length):
                land(home / "manifests", number)
            _write_project(home, section)
            run(_IDLE, home)
        figures = []
        for job, argv in (("An idle run", _IDLE), ("Loading definitions", _LOAD)):
            contenders = [
                Contender(f"{job} after {n:,}", partial(_time, argv, home)) for n, home in homes.items()
            ]
            after_long, after_short = harness.race(contenders).values()
            figures += within(f"{job} after {long:,} against {short:,}", after_long, after_short, 1.5)
        return figures


def _one_more_run(
    harness: Harness, noun: str, sizes: Sequence[tuple[int, int]], target: float
) -> list[Figure]:
    """Compares two histories, each given by its number of runs and the writes of each run."""
    with harness.folder() as first, harness.folder() as second:
        contenders = []
        for (runs, writes), home in zip(sizes, (first, second), strict=True):
            for number in range(runs):
                precept.write(home / "manifests", _manifest(number, writes))
            _write_project(home, "precept")
            _time(_MATERIALIZE, home, home)
            contenders.append(
                Contender(f"{runs * writes:,} {noun}", partial(_time_next, home, count(runs), writes))
            )
        larger, smaller = harness.race(contenders).values()
        return within(f"{larger.name} against {smaller.name}", larger, smaller, target)


def _time_next(home: Path, numbers: "count[int]", writes: int, scratch: Path) -> Sample:
    precept.write(home / "manifests", _manifest(next(numbers), writes))
    return _time(_MATERIALIZE, home, scratch)


def _time(argv: Argv, home: Path, scratch: Path) -> Sample:
    return run(argv, home, {"DAGSTER_HOME": str(home)})


def _time_one_row(home: Path, numbers: "count[int]", scratch: Path) -> Sample:
    (home / f"landing/{(number := next(numbers))}.csv").write_text(f"id\n{number}\n")
    sample = _time([DAGSTER, "job", "execute", "-j", "orders_job", "-f", "definitions.py"], home, scratch)
    with rows.connect(home / WAREHOUSE) as table:
        if table.sql("select max(id), count(*) from orders").fetchall() != [(number, number)]:
            raise Failed("did not load the row")
    return sample


def _corpus_writer(harness: Harness) -> Callable[[Path, int], None]:
    """Returns a function that writes the nth version of a corpus. Each has one document of its own."""
    common = [corpus.row(f"{number}.pdf") for number in range(1, harness.scaled(20_000, least=2))]

    def land(folder: Path, number: int) -> None:
        documents = [*common, corpus.row(f"new-{number}.pdf")]
        corpus.write(folder, documents, f"v{number}", database="manuals", extracted_at=_day(number))

    return land


def _write_project(home: Path, section: str | None, **others: Any) -> None:
    observed = {section: {"it": {"dir": "manifests", "settle_seconds": 0}}} if section else {}
    (home / "filedge.yaml").write_text(dumps(observed | others))
    (home / "definitions.py").write_text(DEFINITIONS)
    (home / "dagster.yaml").write_text("telemetry:\n  enabled: false\n")


def _manifest(number: int, writes: int = 1) -> Any:
    """The run of the nth day."""
    document = loads(dumps(precept.manifest(f"run-{number}")).replace("2026-03-01", _day(number)))
    document["nodes"] += [precept.node(document, "write") | {"id": f"write-{n}"} for n in range(1, writes)]
    return precept.add_up(document)


def _day(number: int) -> str:
    return (date(2020, 1, 1) + timedelta(number)).isoformat()
