"""Lands the example's files, materializes every asset through Dagster, and shows what happened."""

import json
import os
import subprocess
import sys
from pathlib import Path

import duckdb
from land import land

HERE = Path(__file__).resolve().parent
BIN = Path(sys.executable).parent
BAD_FILE = "2026-06-03.ndjson"
ENVIRONMENT = {**os.environ, "FILEDGE_PROJECT": str(HERE / "filedge.yaml")}


def call(program: str, *words: str) -> subprocess.CompletedProcess[str]:
    argv = [str(BIN / program), *words]
    return subprocess.run(argv, cwd=HERE.parent.parent, env=ENVIRONMENT, capture_output=True, text=True)


def show(*words: str) -> None:
    print(f"\n$ filedge-dagster {' '.join(words)}")
    print(call("filedge-dagster", *words).stdout.replace(f"{HERE}/", ""), end="")


def main() -> None:
    if land():
        print(f"Landed three good files, a duplicate, and {BAD_FILE}, which is 7 records short.")
    else:
        print("The files have landed before, so this run must load nothing twice.")
    print("\n$ dagster asset materialize -f definitions.py --select '*'", flush=True)
    run = call("dagster", "asset", "materialize", "-f", "definitions.py", "--select", "*")
    failures = json.loads(call("filedge-dagster", "status", "--json").stdout)["recent_failures"]
    if run.returncode and not any(failure["filename"] in run.stderr for failure in failures):
        sys.exit(run.stderr)
    print("The run failed for the bad file, and loaded the rest." if run.returncode else "The run succeeded.")
    with duckdb.connect(HERE / "var/warehouse.duckdb", read_only=True) as warehouse:
        for table in ("charges", "prices", "orders"):
            print(f"  {table}: {len(warehouse.table(table))} rows")
    show("status")
    show("lineage", "2026-06-02_resent.ndjson")
    print("\nNext: `make dev` shows the graph in Dagster's UI.")


if __name__ == "__main__":
    main()
