"""Each tool that loads a landing into DuckDB, as a contender that checks its rows."""

import json
from pathlib import Path

import yaml

from benchmarks import rows
from benchmarks.harness import Contender
from benchmarks.landings import Landing
from benchmarks.processes import COMMAND, PEERS, PROGRAMS, PYTHON, Failed, Sample, run

OURS = "filedge-dagster"
WAREHOUSE = "var/warehouse.duckdb"


def run_command(landing: Landing, folder: Path) -> Sample:
    """`filedge-dagster run` in a new project, which must commit every file and find nothing amiss."""
    sample = run([COMMAND, "run", "--json"], folder)
    report = json.loads(sample.output)
    if report["committed"] != landing.files:
        raise Failed(f"committed {report['committed']:,} files, not {landing.files:,}")
    if findings := report["entries"]["orders"]["findings"]:
        raise Failed(f"found fault with sound files: {findings[0]}")
    return sample


def ours(landing: Landing, name: str = OURS) -> Contender:
    def attempt(folder: Path) -> Sample:
        landing.write_project(folder)
        sample = run_command(landing, folder)
        rows.check(landing.sums, "orders", folder / WAREHOUSE)
        return sample

    return Contender(name, attempt)


def filedge(landing: Landing) -> Contender:
    def attempt(folder: Path) -> Sample:
        connector = {"type": "duckdb", "path": "warehouse.duckdb"}
        (folder / "pipeline.yaml").write_text(yaml.safe_dump({**landing.pipeline(), "connector": connector}))
        options = [
            "--config",
            "pipeline.yaml",
            "--audit-db-url",
            "sqlite:///audit.db",
            "--no-progress",
            "--json",
        ]
        sample = run([PEERS / "filedge", "run", "--dir", landing.folder, *options], folder)
        rows.check(landing.sums, "orders", folder / "warehouse.duckdb")
        return sample

    return Contender("Filedge", attempt, peer=True)


def dlt(landing: Landing, reader: str, name: str = "dlt") -> Contender:
    def attempt(folder: Path) -> Sample:
        arguments = [reader, str(landing.folder), landing.pattern, json.dumps(rows.SQL_TYPES)]
        settings = {"DLT_DATA_DIR": str(folder / "dlt")}
        sample = run([PEERS / "python", PROGRAMS / "load_with_dlt.py", *arguments], folder, settings)
        rows.check(landing.sums, "landed.orders", folder / "warehouse.duckdb")
        return sample

    return Contender(name, attempt, peer=True)


def floor(landing: Landing) -> Contender:
    def attempt(folder: Path) -> Sample:
        (folder / "landing").symlink_to(landing.folder)
        reader, option = ("read_csv", ", header = true") if landing.format == "csv" else ("read_ndjson", "")
        source = f"{reader}('landing/{landing.pattern}', columns = {rows.SQL_TYPES}{option})"
        statement = f"create table orders as from {source}"
        sample = run([PYTHON, PROGRAMS / "load_with_duckdb.py", "warehouse.duckdb", statement], folder)
        rows.check(landing.sums, "orders", folder / "warehouse.duckdb")
        return sample

    return Contender("Bare DuckDB", attempt, peer=True)
